<?php
// Runs the cases that its arguments name, and prints for each when it ran, and the callers of `work`.
namespace Shop;

function work(int $x): int {
    if ($GLOBALS["tells"]) $GLOBALS["trace"] = debug_backtrace();
    for ($i = 0; $i < 4000; $i++) $x = ($x * 31 + $i) & 0xffff;
    return $x;
}

class Cart {
    static function total(int $x): int { return (new self)->größe($x) + 1; }
    function größe(int $x): int {
        $x += 2;
        return work($x) + 1;
    }
    function __get(string $name): int { return self::total(1); }
}

function deep(int $x, int $depth): int { return $depth ? deep($x, $depth - 1) + 1 : Cart::total($x); }
function prices(int $x): \Generator { yield Cart::total($x); }

function measure(string $name, callable $body): void {
    $start = $end = hrtime(true);
    for ($x = 0; !$GLOBALS["tells"]; $x = $body($x)) {
        if ($end - $start > 400_000_000) $GLOBALS["tells"] = true; else $end = hrtime(true);
    }
    [$GLOBALS["tells"], $trace, $callers] = [false, $GLOBALS["trace"], []];
    // Each entry has a function, and the place of the call to it.
    foreach ($trace as $at => $call) {
        $caller = $trace[$at + 1] ?? ["function" => "{main}"];
        $callers[] = [(isset($caller["class"]) ? "{$caller["class"]}::" : "") . $caller["function"], $call["file"] ?? "", $call["line"] ?? 0];
    }
    echo json_encode(["case" => $name, "pid" => getmypid(), "start_ns" => $start, "end_ns" => $end, "callers" => $callers]), "\n";
}

$tells = false;
$cases = [
    "plain" => fn($x) => Cart::total($x),
    "mapped" => fn($x) => array_map(fn($y) => Cart::total($y), [$x])[0],
    "magic" => fn($x) => (new Cart)->price,
    "deep" => fn($x) => deep($x, 150),
    "generated" => fn($x) => iterator_to_array(prices($x))[0],
    "waiting" => fn($x) => (int) usleep(20_000) + Cart::total($x),
];
// The profiler gets to know the runtime meanwhile.
for ($start = hrtime(true); hrtime(true) - $start < 400_000_000;);
foreach (array_slice($argv, 1) as $name) {
    if ($name == "fiber") (new \Fiber(fn() => measure($name, $cases["plain"])))->start();
    else measure($name, $cases[$name]);
}
