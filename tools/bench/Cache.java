// java Cache.java SOCKET: a service that keeps its data on the Java heap. It answers memcached's get and set.

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

public final class Cache {
  private static final Map<String, byte[]> VALUES = new HashMap<>();

  private Cache() {}

  private static String[] readWords(InputStream input) throws IOException {
    StringBuilder line = new StringBuilder();
    for (int next = input.read(); next != '\n'; next = input.read()) {
      if (next < 0) {
        System.exit(0);
      }
      line.append((char) next);
    }
    return line.toString().trim().split(" ");
  }

  private static void write(OutputStream output, String text) throws IOException {
    output.write(text.getBytes(StandardCharsets.US_ASCII));
  }

  public static void main(String[] arguments) throws IOException {
    ServerSocketChannel listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX);
    SocketChannel client = listener.bind(UnixDomainSocketAddress.of(arguments[0])).accept();
    InputStream input = new BufferedInputStream(Channels.newInputStream(client), 1 << 16);
    OutputStream output = new BufferedOutputStream(Channels.newOutputStream(client), 1 << 16);
    while (true) {
      String[] words = readWords(input);
      if (words[0].equals("set")) {
        int size = Integer.parseInt(words[4]);
        input.readNBytes(VALUES.computeIfAbsent(words[1], key -> new byte[size]), 0, size);
        input.skipNBytes(2);
        write(output, "STORED\r\n");
      } else {
        byte[] value = VALUES.get(words[1]);
        write(output, "VALUE " + words[1] + " 0 " + value.length + "\r\n");
        output.write(value);
        write(output, "\r\nEND\r\n");
      }
      if (input.available() == 0) {
        output.flush();
      }
    }
  }
}
