package phaseprof;

/** An annotation that lasts until it is closed, by the thread that opened it. */
public final class Scope implements AutoCloseable {
  private final Thread owner = Thread.currentThread();
  private Runnable end;

  Scope(Runnable end) {
    this.end = end;
  }

  /** Ends the annotation. A second call does nothing. */
  @Override
  public void close() {
    if (Thread.currentThread() != owner) {
      throw new IllegalStateException("close a scope on the thread that opened it");
    }
    if (end != null) {
      end.run();
      end = null;
    }
  }
}
