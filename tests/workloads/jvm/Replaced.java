package shop;

import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/** Loads, runs and unloads classes that differ only in their names, so that they share addresses. */
public class Replaced extends ClassLoader {
    public static class Gen000 implements LongUnaryOperator {
        public long applyAsLong(long x) {
            for (int i = 0; i < 50; i++) x = x * 31 + (x >>> 7);
            return x;
        }
    }

    static volatile long sink;

    static void run(String template, String name) throws Exception {
        byte[] code = template.replace("Gen000", name).getBytes(StandardCharsets.ISO_8859_1);
        var made = (LongUnaryOperator) new Replaced().defineClass(null, code, 0, code.length).getConstructor().newInstance();
        long start = System.nanoTime();
        while (System.nanoTime() - start < 30_000_000) for (int i = 0; i < 20; i++) sink = made.applyAsLong(sink);
        System.out.printf("{\"case\": \"%s\", \"pid\": %d, \"start_ns\": %d, \"end_ns\": %d}%n",
            name, ProcessHandle.current().pid(), start, System.nanoTime());
    }

    public static void main(String[] arguments) throws Exception {
        byte[] code = Replaced.class.getResourceAsStream("Replaced$Gen000.class").readAllBytes();
        for (int number = 100; number < 160; number++) {
            run(new String(code, StandardCharsets.ISO_8859_1), "Gen" + number);
            System.gc();
        }
    }
}
