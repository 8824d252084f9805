<?php
// stores.php redis|sockets|postgres PORT FILE ROUNDS
// Has a server repeat FILE, and prints each different SHA-256 of the copies. PHP
// opens the extensions that do the work with RTLD_DEEPBIND.
[, $mode, $port, $path, $rounds] = $argv;
$text = bin2hex(file_get_contents($path));

function by_redis(int $port): Closure {
    $redis = new Redis();
    $redis->connect('127.0.0.1', $port);
    return fn($text) => $redis->set('key', $text) ? $redis->get('key') : '';
}

// PHP itself and the sockets extension take turns on one connection to Redis.
function by_sockets(int $port): Closure {
    $stream = stream_socket_client("tcp://127.0.0.1:$port");
    $socket = socket_import_stream($stream);
    socket_set_option($socket, SOL_TCP, TCP_NODELAY, 1);
    return function ($text) use ($stream, $socket) {
        $header = '$' . strlen($text) . "\r\n";
        fwrite($stream, "*2\r\n$4\r\nECHO\r\n$header");
        socket_write($socket, $text);
        fwrite($stream, "\r\n");
        socket_recv($socket, $reply, strlen("$header$text\r\n"), MSG_WAITALL);
        return substr($reply, strlen($header), -2);
    };
}

function by_postgres(int $port): Closure {
    $database = new PDO("pgsql:host=127.0.0.1;port=$port;user=postgres");
    $query = $database->prepare('select ?::text');
    return fn($text) => $query->execute([$text]) ? $query->fetchColumn() : '';
}

$repeat = "by_$mode"((int) $port);
$digests = [];
for ($round = 0; $round < $rounds; $round++) {
    $digests[hash('sha256', hex2bin($repeat($text)))] = true;
}
echo implode("\n", array_keys($digests)), "\n";
