#!/bin/bash
# The JVM, with the G1 collector, running an account service.
# Pattern: a HashMap of long-lived objects in a heap that is reserved PROT_NONE
#   and committed piecemeal; Zipf lookups and updates; steady garbage, so that
#   collector threads copy objects while the JIT compiles.
# Usage: java.sh [PREFIX...]
# shellcheck source=tests/apps/workload.bash
source "$(dirname "$0")/workload.bash" java javac

cat >"$tmp/Accounts.java" <<'JAVA'
import java.util.*;
import java.util.stream.Stream;
import java.util.zip.CRC32;

public class Accounts {
    record Account(String profile, long balance) {}

    static final int COUNT = 180_000;
    static final Random RNG = new Random(7);

    /** A rank below n with probability near 1/rank, scattered over the range. */
    static int zipf(int n) {
        return (int) ((long) StrictMath.pow(n, RNG.nextDouble()) * 7919 % n);
    }

    static String text(String corpus) {
        int start = RNG.nextInt(corpus.length() - 1200);
        return corpus.substring(start, start + 100 + RNG.nextInt(1100));
    }

    public static void main(String[] args) throws Exception {
        var words = new String[20_000];
        Arrays.setAll(words, i -> Long.toString(RNG.nextLong() >>> (20 + RNG.nextInt(36)), 36));
        var corpus = String.join(" ", Stream.generate(() -> words[zipf(words.length)]).limit(300_000).toList());
        var accounts = new HashMap<String, Account>();
        for (int id = 0; id < COUNT; id++) accounts.put("user" + id, new Account(text(corpus), 0));

        var digest = new CRC32();
        for (int step = 0; step < 400_000; step++) {
            var name = "user" + zipf(COUNT);
            var account = accounts.get(name);
            digest.update((account.balance() + account.profile()).getBytes("UTF-8"));
            if (step % 10 == 0) accounts.put(name, new Account(text(corpus), account.balance() + step));
        }
        System.out.println(accounts.size() + " " + Long.toHexString(digest.getValue()));
    }
}
JAVA
javac -J-XX:-UsePerfData -d "$tmp" "$tmp/Accounts.java"

"$@" java -XX:+UseG1GC -Xms32m -Xmx224m -XX:-UsePerfData -XX:ErrorFile="$tmp/crash.log" \
  -cp "$tmp" Accounts
