<?php
class Order {
    function __construct(public int $id, public string $customer) {}
    function row(): string { return sprintf("<li>%s</li>", htmlspecialchars(json_encode($this))); }
}

function listOrders(): array {
    $orders = array_map(fn($id) => new Order($id, preg_replace("/[a-c]+/", "-", md5(mt_rand()))), range(1, 300));
    usort($orders, fn($a, $b) => $a->customer <=> $b->customer);
    return $orders;
}

foreach (listOrders() as $order) echo $order->row();
