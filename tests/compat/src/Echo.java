import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketException;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.channels.AsynchronousServerSocketChannel;
import java.nio.channels.AsynchronousSocketChannel;
import java.nio.channels.FileChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;

/** Usage: Echo (selector | async) PORT, or Echo (channel | spawning | socket) PORT FILE ROUNDS. */
public final class Echo {
  private static final int BUFFER = 64 * 1024;

  public static void main(String[] args) throws Exception {
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1]));
    switch (args[0]) {
      case "selector" -> serveWithSelector(address);
      case "async" -> serveAsynchronously(address);
      case "channel", "spawning" ->
          askByChannel(
              address, Path.of(args[2]), Integer.parseInt(args[3]), args[0].equals("spawning"));
      case "socket" -> askBySocket(address, Path.of(args[2]), Integer.parseInt(args[3]));
      default -> throw new IllegalArgumentException(args[0]);
    }
  }

  private static void serveWithSelector(InetSocketAddress address) throws IOException {
    var selector = Selector.open();
    var listener = ServerSocketChannel.open().bind(address);
    listener.configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
    while (true) {
      selector.select();
      for (SelectionKey key : selector.selectedKeys()) {
        if (key.isAcceptable()) {
          var accepted = listener.accept().configureBlocking(false);
          accepted.register(selector, SelectionKey.OP_READ, ByteBuffer.allocateDirect(BUFFER));
        } else {
          echo(key);
        }
      }
      selector.selectedKeys().clear();
    }
  }

  private static void echo(SelectionKey key) throws IOException {
    var channel = (SocketChannel) key.channel();
    var buffer = (ByteBuffer) key.attachment();
    if (key.isReadable() && channel.read(buffer) < 0) {
      channel.close();
      return;
    }
    channel.write(buffer.flip());
    key.interestOps(buffer.hasRemaining() ? SelectionKey.OP_WRITE : SelectionKey.OP_READ);
    buffer.compact();
  }

  private static void serveAsynchronously(InetSocketAddress address) throws Exception {
    var listener = AsynchronousServerSocketChannel.open().bind(address);
    while (true) {
      try (AsynchronousSocketChannel channel = listener.accept().get()) {
        var buffer = ByteBuffer.allocateDirect(BUFFER);
        while (channel.read(buffer.clear()).get() >= 0) {
          for (buffer.flip(); buffer.hasRemaining(); ) {
            channel.write(buffer).get();
          }
        }
      }
    }
  }

  private static void askByChannel(InetSocketAddress address, Path path, int rounds, boolean spawn)
      throws Exception {
    try (var channel = SocketChannel.open(address);
        var file = FileChannel.open(path)) {
      var echo = ByteBuffer.allocate((int) file.size());
      for (int round = 0; round < rounds; round++) {
        var sending =
            inThread(
                () -> {
                  for (long sent = 0; sent < file.size(); ) {
                    sent += file.transferTo(sent, file.size() - sent, channel);
                  }
                  return null;
                });
        for (echo.clear(); echo.hasRemaining(); ) {
          if (channel.read(echo) < 0) {
            throw new IOException("early end of stream");
          }
        }
        sending.get();
        printDigest(echo.array());
        if (spawn && round == rounds / 2) {
          // Its launcher closes every descriptor that it finds.
          new ProcessBuilder("true").start().waitFor();
        }
      }
    }
  }

  private static void askBySocket(InetSocketAddress address, Path path, int rounds)
      throws Exception {
    byte[] data = Files.readAllBytes(path);
    var socket = new Socket(address.getAddress(), address.getPort());
    var in = socket.getInputStream();
    for (int round = 0; round < rounds; round++) {
      var sending =
          inThread(
              () -> {
                socket.getOutputStream().write(data);
                return null;
              });
      printDigest(in.readNBytes(data.length));
      sending.get();
    }
    socket.setSoTimeout(50);
    expectFailure(inThread(in::read), SocketTimeoutException.class);
    socket.setSoTimeout(0);
    var reading = inThread(in::read);
    Thread.sleep(100);
    socket.close();
    expectFailure(reading, SocketException.class);
  }

  private static void expectFailure(FutureTask<?> task, Class<?> wanted) throws Exception {
    try {
      throw new AssertionError("got " + task.get() + ", wanted " + wanted);
    } catch (ExecutionException failure) {
      if (!wanted.isInstance(failure.getCause())) {
        throw failure;
      }
    }
  }

  private static <T> FutureTask<T> inThread(Callable<T> work) {
    var task = new FutureTask<>(work);
    var thread = new Thread(task);
    thread.setDaemon(true);
    thread.start();
    return task;
  }

  private static void printDigest(byte[] data) throws Exception {
    byte[] digest = MessageDigest.getInstance("SHA-256").digest(data);
    System.out.println(HexFormat.of().formatHex(digest));
  }
}
