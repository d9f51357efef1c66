package phaseprof;

/** The calls of {@code phaseprof_jni.c}. Text is UTF-8. */
final class Native {
  static final int ACTIVITY = 0;
  static final int VALUE = 1;
  static final int SPAN = 2;

  static {
    System.loadLibrary("phaseprof_jni");
  }

  private Native() {}

  static native long intern(byte[] text);

  static native long now();

  static native void setProcessType(byte[] type);

  static native void setThreadType(byte[] type);

  static native void setAttribute(byte[] key, byte[] value);

  static native void phase(long name);

  static native void mark(long name);

  static native void markSince(long name, long start);

  static native boolean isVirtual(Thread thread);

  /** A span's three words are its ids, and any other label's first two its name and value. */
  static native long enter(boolean isVirtual, int kind, long first, long second, long third);

  static native void leave(boolean isVirtual, long label);
}
