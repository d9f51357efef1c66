package phaseprof;

import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Tell phaseprof what your program is doing, and its samples will say so. No call waits for a
 * profiler or needs one. A virtual thread's scopes follow it from one carrier to another.
 */
public final class Phaseprof {
  private static final ConcurrentHashMap<String, Long> NAMES = new ConcurrentHashMap<>();

  private Phaseprof() {}

  /** Declares what kind of process this is, such as {@code worker}. */
  public static void setProcessType(String type) {
    Native.setProcessType(bytes(type));
  }

  /** Declares what kind of platform thread this is, such as {@code io}. */
  public static void setThreadType(String type) {
    Native.setThreadType(bytes(type));
  }

  /** Describes the whole process. A later value replaces an earlier one. */
  public static void setAttribute(String key, String value) {
    Native.setAttribute(bytes(key), bytes(value));
  }

  /** Says that the process has reached a milestone. A repeat is ignored. */
  public static void phase(String name) {
    Native.phase(intern(name));
  }

  /** Records this instant. */
  public static void mark(String name) {
    Native.mark(intern(name));
  }

  /** Gives this thread's samples an activity. */
  public static Scope activity(String name) {
    return enter(Native.ACTIVITY, intern(name), 0, 0);
  }

  /** Gives this thread's samples a named integer. */
  public static Scope value(String name, long value) {
    return enter(Native.VALUE, intern(name), value, 0);
  }

  /** Gives this thread's samples the ids of a trace and a span, of 32 and 16 hex digits. */
  public static Scope span(String traceId, String spanId) {
    if (traceId.length() != 32 || spanId.length() != 16) {
      throw new IllegalArgumentException("a trace id has 32 hex digits, and a span id 16");
    }
    long high = HexFormat.fromHexDigitsToLong(traceId, 0, 16);
    long low = HexFormat.fromHexDigitsToLong(traceId, 16, 32);
    return enter(Native.SPAN, high, low, HexFormat.fromHexDigitsToLong(spanId));
  }

  /** Records a marker from now until the scope is closed. */
  public static Scope interval(String name) {
    boolean isVirtual = Native.isVirtual(Thread.currentThread());
    long id = intern(isVirtual ? "phaseprof.task/" + name : name);
    long start = Native.now();
    // This value tells a virtual thread's samples from the others of its carriers.
    long label = isVirtual ? Native.enter(true, Native.VALUE, id, start, 0) : 0;
    return new Scope(
        () -> {
          Native.leave(isVirtual, label);
          Native.markSince(id, start);
        });
  }

  private static Scope enter(int kind, long first, long second, long third) {
    boolean isVirtual = Native.isVirtual(Thread.currentThread());
    long label = Native.enter(isVirtual, kind, first, second, third);
    return new Scope(() -> Native.leave(isVirtual, label));
  }

  private static long intern(String text) {
    Long known = NAMES.get(text);
    long name = known != null ? known : Native.intern(bytes(text));
    // The library's table is bounded, and gives 0 once it is full.
    if (known == null && name != 0) {
      NAMES.put(text, name);
    }
    return name;
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }
}
