// The C library's calls, for Native.java.
//
// The library knows only the kernel's threads. So each Java thread has a list of its open labels, and a
// virtual thread's are taken off its carrier when it is unmounted, and put back when it is mounted.

#include <endian.h>
#include <jvmti.h>
#include <phaseprof.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum kind { ACTIVITY, VALUE, SPAN };

// The list begins with the outermost.
struct label {
  struct label *next;
  enum kind kind;
  uint64_t words[3];
};

static JavaVM *machine;
// Null unless virtual threads are followed.
static jvmtiEnv *tools;
static __thread struct label *platform_labels;

static void apply(const struct label *label) {
  if (label->kind == ACTIVITY) phaseprof_activity_begin(label->words[0]);
  if (label->kind == VALUE) phaseprof_set_value(label->words[0], (int64_t)label->words[1]);
  if (label->kind == SPAN) phaseprof_set_span((uint8_t *)label->words, (uint8_t *)&label->words[2]);
}

static void revert(const struct label *label) {
  if (label->kind == ACTIVITY) phaseprof_activity_end(label->words[0]);
  if (label->kind == VALUE) phaseprof_clear_value(label->words[0]);
  if (label->kind == SPAN) phaseprof_clear_span();
}

// `thread` is null for the present one.
static struct label *labels_of(jthread thread) {
  void *labels = NULL;
  (*tools)->GetThreadLocalStorage(tools, thread, &labels);
  return labels;
}

static void keep_labels(bool is_virtual, struct label *labels) {
  if (is_virtual) (*tools)->SetThreadLocalStorage(tools, NULL, labels);
  else platform_labels = labels;
}

#ifdef JNI_VERSION_21
static void JNICALL mounted(jvmtiEnv *unused, JNIEnv *env, jthread thread) {
  for (struct label *label = labels_of(thread); label; label = label->next) apply(label);
}

static void JNICALL unmounted(jvmtiEnv *unused, JNIEnv *env, jthread thread) {
  for (struct label *label = labels_of(thread); label; label = label->next) revert(label);
}

// This makes every switch of virtual threads dearer, so it waits until one opens a scope.
static void follow_virtual_threads(void) {
  jvmtiEnv *found;
  jvmtiCapabilities wanted = {.can_support_virtual_threads = 1};
  jint count = 0, followed = 0;
  jvmtiExtensionEventInfo *events;
  if ((*machine)->GetEnv(machine, (void **)&found, JVMTI_VERSION) || (*found)->AddCapabilities(found, &wanted) ||
      (*found)->GetExtensionEvents(found, &count, &events)) {
    return;
  }
  tools = found;
  for (jvmtiExtensionEventInfo *event = events; event < events + count; event++) {
    void (*callback)(jvmtiEnv *, JNIEnv *, jthread) = NULL;
    if (!strcmp(event->id, "com.sun.hotspot.events.VirtualThreadMount")) callback = mounted;
    if (!strcmp(event->id, "com.sun.hotspot.events.VirtualThreadUnmount")) callback = unmounted;
    jint index = event->extension_event_index;
    followed += callback && !(*found)->SetExtensionEventCallback(found, index, (jvmtiExtensionEvent)(void *)callback) &&
                !(*found)->SetEventNotificationMode(found, JVMTI_ENABLE, index, NULL);
  }
  if (followed < 2) tools = NULL;
}
#else
static void follow_virtual_threads(void) {}
#endif

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *loader, void *unused) {
  machine = loader;
  return JNI_VERSION_10;
}

#define CALL(type, name, ...) JNIEXPORT type JNICALL Java_phaseprof_Native_##name(JNIEnv *env, jclass class, ##__VA_ARGS__)
// The library cuts text that is longer than 256 bytes, and counts that.
#define ROOM 264
#define TEXT(bytes) text_of(env, bytes, (char[ROOM]){0})

static const char *text_of(JNIEnv *env, jbyteArray bytes, char *room) {
  jsize len = (*env)->GetArrayLength(env, bytes);
  (*env)->GetByteArrayRegion(env, bytes, 0, len < ROOM ? len : ROOM - 1, (jbyte *)room);
  return room;
}

CALL(jlong, intern, jbyteArray text) { return (jlong)phaseprof_intern(TEXT(text)); }
CALL(jlong, now) { return (jlong)phaseprof_now(); }
CALL(void, setProcessType, jbyteArray type) { phaseprof_set_process_type(TEXT(type)); }
CALL(void, setThreadType, jbyteArray type) { phaseprof_set_thread_type(TEXT(type)); }
CALL(void, setAttribute, jbyteArray key, jbyteArray value) { phaseprof_set_attribute(TEXT(key), TEXT(value)); }
CALL(void, phase, jlong name) { phaseprof_phase(name); }
CALL(void, mark, jlong name) { phaseprof_mark(name); }
CALL(void, markSince, jlong name, jlong start) { phaseprof_mark_interval(name, start, phaseprof_now()); }

CALL(jboolean, isVirtual, jobject thread) {
  if ((*env)->GetVersion(env) < 21 << 16) return false;
#ifdef JNI_VERSION_21
  return (*env)->IsVirtualThread(env, thread);
#else
  jmethodID method = (*env)->GetMethodID(env, (*env)->GetObjectClass(env, thread), "isVirtual", "()Z");
  return (*env)->CallBooleanMethod(env, thread, method);
#endif
}

// Gives 0 for a virtual thread that cannot be followed, since its label would stay on the carrier.
CALL(jlong, enter, jboolean is_virtual, jint kind, jlong first, jlong second, jlong third) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (is_virtual) pthread_once(&once, follow_virtual_threads);
  struct label *label = is_virtual && !tools ? NULL : malloc(sizeof *label);
  if (!label) return 0;
  *label = (struct label){NULL, kind, {first, second, third}};
  for (int word = 0; kind == SPAN && word < 3; word++) label->words[word] = htobe64(label->words[word]);
  struct label *last = is_virtual ? labels_of(NULL) : platform_labels;
  while (last && last->next) last = last->next;
  if (last) last->next = label;
  else keep_labels(is_virtual, label);
  apply(label);
  return (jlong)label;
}

CALL(void, leave, jboolean is_virtual, jlong handle) {
  struct label *left = (struct label *)handle;
  if (!left) return;
  struct label *labels = is_virtual ? labels_of(NULL) : platform_labels;
  revert(left);
  for (struct label **link = &labels; *link; link = &(*link)->next) {
    if (*link == left && !(*link = left->next)) break;
    // It may have hidden an outer value or span.
    if ((*link)->kind == left->kind && left->kind != ACTIVITY) apply(*link);
  }
  keep_labels(is_virtual, labels);
  free(left);
}
