// `slow`: one request in fifty waits for a monitor that a job holds. `tasks`: virtual threads take turns.

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import phaseprof.Phaseprof;

@SuppressWarnings("try")
public final class Service {
  private static final Object PRICES = new Object();
  private static volatile long sink;

  private static void spin(long nanoseconds) {
    for (long end = System.nanoTime() + nanoseconds; System.nanoTime() < end; ) {
      for (int turn = 0; turn < 1000; turn++) {
        sink++;
      }
    }
  }

  private static void pause(long milliseconds) {
    try {
      Thread.sleep(milliseconds);
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  private static void refreshPrices(CountDownLatch isHeld) {
    synchronized (PRICES) {
      isHeld.countDown();
      pause(120);
    }
  }

  private static void price() {
    synchronized (PRICES) {
      spin(500_000);
    }
  }

  private static void slow() throws InterruptedException {
    for (int number = 0; number < 200; number++) {
      if (number % 50 == 7) {
        CountDownLatch isHeld = new CountDownLatch(1);
        new Thread(() -> refreshPrices(isHeld)).start();
        isHeld.await();
      }
      try (var interval = Phaseprof.interval("request")) {
        price();
      }
      pause(3);
    }
  }

  private static void first() {
    spin(2_000_000);
  }

  private static void second() {
    spin(2_000_000);
  }

  private static void neither() {
    spin(2_000_000);
  }

  private static void turns(Runnable work) {
    for (int turn = 0; turn < 100; turn++) {
      work.run();
      pause(1);
    }
  }

  private static void labelled(String name, int number, Runnable work) {
    try (var interval = Phaseprof.interval(name);
        var activity = Phaseprof.activity(name);
        var value = Phaseprof.value("number", number);
        var span = Phaseprof.span("%032x".formatted(number), "%016x".formatted(number))) {
      Phaseprof.value("number", 9).close();
      turns(work);
    }
  }

  private static void tasks() throws InterruptedException {
    List<Thread> threads = new ArrayList<>();
    threads.add(Thread.startVirtualThread(() -> labelled("first", 1, Service::first)));
    threads.add(Thread.startVirtualThread(() -> labelled("second", 2, Service::second)));
    threads.add(Thread.startVirtualThread(() -> turns(Service::neither)));
    for (Thread thread : threads) {
      thread.join();
    }
  }

  public static void main(String[] words) throws InterruptedException {
    Phaseprof.setAttribute("version", "1.4");
    Phaseprof.phase("serve");
    Phaseprof.mark("ready");
    pause(600);
    if (words[0].equals("slow")) {
      slow();
    } else {
      tasks();
    }
  }
}
