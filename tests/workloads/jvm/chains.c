/* Calls back into Java, from a function that has no frame pointer. */
#include <jni.h>

__attribute__((noinline)) static jlong call_back(JNIEnv *env, jclass class, jlong x) {
    static jmethodID outer;
    if (!outer) outer = (*env)->GetStaticMethodID(env, class, "outer", "(J)J");
    return (*env)->CallStaticLongMethod(env, class, outer, x) + 1;
}

JNIEXPORT jlong JNICALL Java_shop_Chains_viaNative(JNIEnv *env, jclass class, jlong x) {
    return call_back(env, class, x) + 1;
}
