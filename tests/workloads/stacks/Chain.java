public class Chain {
  static int total;

  static int inner(int turns) {
    int sum = 0;
    for (int turn = 0; turn < turns; turn++) sum ^= sum * 31 + turn;
    return sum;
  }

  static void outer(int turns) {
    total += inner(turns);
  }

  public static void main(String[] arguments) {
    for (int turn = 0; turn < 30000; turn++) outer(100);
    long start = System.nanoTime();
    outer(200000000);
    long end = System.nanoTime();
    System.out.println("measured " + start + " " + end);
  }
}
