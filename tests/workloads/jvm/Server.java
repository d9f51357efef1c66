package shop;

import com.sun.net.httpserver.*;
import java.io.IOException;
import java.net.*;
import java.util.*;
import java.util.concurrent.Executors;
import java.util.stream.*;

/** Answers on the port that it is given, for as many seconds as it is given. */
public class Server {
    record Order(int id, String customer, double total) {
        String json() { return String.format("{\"id\":%d,\"customer\":\"%s\",\"total\":%.2f}", id, customer, total); }
    }

    static void listOrders(HttpExchange exchange) throws IOException {
        var random = new Random();
        byte[] body = IntStream.range(0, 50)
            .mapToObj(id -> new Order(id, Long.toHexString(random.nextLong()).replaceAll("[a-c]+", "-"), random.nextDouble()))
            .sorted(Comparator.comparing(Order::customer)).map(Order::json)
            .collect(Collectors.joining(",", "[", "]")).getBytes();
        exchange.sendResponseHeaders(200, body.length);
        try (var out = exchange.getResponseBody()) { out.write(body); }
    }

    public static void main(String[] arguments) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0])), 64);
        server.createContext("/", Server::listOrders);
        server.setExecutor(Executors.newFixedThreadPool(2));
        server.start();
        Thread.sleep(1000 * Long.parseLong(arguments[1]));
        System.exit(0);
    }
}
