package shop;

import java.lang.invoke.*;
import java.math.BigInteger;
import java.security.MessageDigest;
import java.util.*;
import java.util.concurrent.*;
import java.util.stream.*;
import javax.crypto.*;
import javax.crypto.spec.*;

/** Runs the cases that its arguments name, and prints for each when it ran, and the callers of `work`. */
public class Chains {
    interface Case { long run(long x) throws Throwable; }

    static final long NANOS = Long.getLong("millis", 700) * 1_000_000;
    static final int TURNS = Integer.getInteger("turns", 400);
    static volatile long sink;
    static volatile boolean tells;
    static List<String> callers;

    static long work(long x) {
        if (tells) tell();
        for (int i = 0; i < TURNS; i++) x = x * 31 + (x >>> 7);
        return x;
    }

    static void tell() {
        callers = StackWalker.getInstance(StackWalker.Option.SHOW_REFLECT_FRAMES)
            .walk(all -> all.skip(2).map(Chains::json).toList());
    }

    static String json(StackWalker.StackFrame it) {
        return "[\"" + it.getClassName() + "." + it.getMethodName() + "\", \"" + it.getFileName() + "\", " + Math.max(0, it.getLineNumber()) + "]";
    }

    static long outer(long x) { return middle(x) + 1; }
    static long middle(long x) {
        x += 2;
        return größe(x) + 1;
    }
    static long größe(long x) { return work(x) + 1; }

    interface Item { long price(long x); }
    static class Book implements Item { public long price(long x) { return x + 1; } }
    static class Pen implements Item { public long price(long x) { return x + 2; } }
    static class Ink implements Item { public long price(long x) { return x + 3; } }
    static class Cart implements Item { public long price(long x) { return outer(x); } }
    static final Item[] ITEMS = {new Book(), new Pen(), new Ink(), new Cart()};

    static long dispatched(long x) {
        for (Item item : ITEMS) x = item.price(x);
        return x;
    }

    static long streamed(long x) { return LongStream.of(x, 2).boxed().map(it -> outer(it)).reduce(0L, Long::sum); }

    static long deep(long x, int depth) { return depth == 0 ? outer(x) : deep(x, depth - 1) + 1; }

    static long thrown(long x) {
        try { return thrower(x); } catch (IllegalStateException expected) { return x + 1; }
    }
    static long thrower(long x) { throw new IllegalStateException("" + outer(x)); }

    static native long viaNative(long x);

    static final byte[] BYTES = new byte[4096];
    static final String TEXT = "x".repeat(2000);
    static MessageDigest[] digests;
    static Cipher cipher;

    static long intrinsic(long x) throws Exception {
        if (cipher == null) {
            digests = new MessageDigest[] {MessageDigest.getInstance("SHA-256"), MessageDigest.getInstance("SHA-512"), MessageDigest.getInstance("MD5")};
            cipher = Cipher.getInstance("AES/CTR/NoPadding");
            cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(new byte[16], "AES"), new IvParameterSpec(new byte[16]));
        }
        for (var digest : digests) x += digest.digest(BYTES)[0];
        var sum = new java.util.zip.CRC32();
        sum.update(cipher.update(Arrays.copyOf(BYTES, 4000)));
        x += sum.getValue() + new BigInteger(1, BYTES, 0, 64).setBit(2000).pow(2).bitLength() + TEXT.indexOf("xy");
        for (int i = 0; i < 40; i++) x += (long) (Math.pow(x & 255, 1.5) + Math.sin(i) + Math.log(i + 1)) + System.nanoTime();
        return outer(x + Base64.getEncoder().encode(BYTES).length);
    }

    static final Object[] KEPT = new Object[100_000];

    static long allocating(long x) {
        for (int i = 0; i < 12; i++) {
            int at = (int) ((x = x * 6364136223846793005L + 1) >>> 33) % KEPT.length;
            KEPT[at] = new Object[] {new long[20], KEPT[at] == null ? null : ((Object[]) KEPT[at])[0]};
        }
        return outer(outer(x));
    }

    /** A new target makes the VM give up the code of the callers, while they are on the stack. */
    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(long.class, 0L));
    static final MethodHandle CONSTANT = SITE.dynamicInvoker();
    static long turns;

    static long deoptimized(long x) throws Throwable { return retargeting(x + (long) CONSTANT.invokeExact()) + 1; }
    static long retargeting(long x) {
        boolean isDue = ++turns % 20_000 == 0;
        if (isDue) SITE.setTarget(MethodHandles.constant(long.class, turns));
        for (int i = isDue ? 20_000 : 1; i > 0; i--) x = outer(x);
        return x;
    }

    /** After each wait, a virtual thread has only its innermost frames on the stack. */
    static long parking(long x, int depth) {
        if (depth > 0) return parking(x, depth - 1) + 1;
        Thread.yield();
        for (int i = 0; i < 200; i++) x = outer(x);
        return x;
    }

    static void measure(String name, Case body) {
        long start = System.nanoTime(), end = start;
        try {
            for (boolean isLast = false; !isLast; ) {
                if (isLast = end - start > NANOS) tells = true; else end = System.nanoTime();
                for (int i = 0; i < 4; i++) sink = body.run(sink);
            }
        } catch (Throwable error) {
            throw new AssertionError(error);
        }
        tells = false;
        System.out.printf("{\"case\": \"%s\", \"pid\": %d, \"start_ns\": %d, \"end_ns\": %d, \"callers\": %s}%n",
            name, ProcessHandle.current().pid(), start, end, callers);
    }

    public static void main(String[] names) throws Throwable {
        var method = Chains.class.getDeclaredMethod("outer", long.class);
        var handle = MethodHandles.lookup().unreflect(method);
        // The profiler gets to know the runtime meanwhile.
        for (long start = System.nanoTime(); System.nanoTime() - start < 800_000_000; ) sink++;
        for (String name : names) switch (name) {
            case "plain" -> measure(name, Chains::outer);
            case "dispatched" -> measure(name, Chains::dispatched);
            case "streamed" -> measure(name, Chains::streamed);
            case "deep" -> measure(name, x -> deep(x, 300));
            case "thrown" -> measure(name, Chains::thrown);
            case "intrinsic" -> measure(name, Chains::intrinsic);
            case "allocating" -> measure(name, Chains::allocating);
            case "deoptimized" -> measure(name, Chains::deoptimized);
            case "handle" -> measure(name, x -> (long) handle.invokeExact(x));
            case "native" -> {
                System.loadLibrary("chains");
                measure(name, Chains::viaNative);
            }
            case "named" -> {
                var thread = new Thread(() -> measure(name, Chains::outer), "checkout-worker-für-€-17");
                thread.start();
                thread.join();
            }
            case "virtual" -> {
                var pool = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
                pool.submit(() -> measure(name, x -> parking(x, 60))).get();
            }
            case "waiting" -> measure(name, x -> { Thread.sleep(20); return outer(x); });
            default -> throw new IllegalArgumentException(name);
        }
    }
}
