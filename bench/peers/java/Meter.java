import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.StringJoiner;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/** The handler and its check: the twin of internal/load's Meter, which explains it. */
final class Meter {
    final CountDownLatch started = new CountDownLatch(1), done = new CountDownLatch(1);

    private final AtomicIntegerArray states, failed, members;
    private final AtomicLongArray times;
    private final AtomicLong first = new AtomicLong(), last = new AtomicLong(), openKeys = new AtomicLong();
    private final AtomicLong repeats = new AtomicLong(), disordered = new AtomicLong(), overlaps = new AtomicLong();

    Meter(int keys, int usedKeys, int logged) {
        states = new AtomicIntegerArray(keys);
        failed = new AtomicIntegerArray(keys);
        times = new AtomicLongArray(logged);
        members = new AtomicIntegerArray(logged);
        openKeys.set(usedKeys);
    }

    /** Does one attempt at a record, and says whether it succeeded. */
    boolean handle(int member, byte[] value) {
        ByteBuffer header = ByteBuffer.wrap(value);
        int index = header.getInt(0), key = header.getInt(4), sequence = header.getInt(8);
        if (first.get() == 0 && first.compareAndSet(0, micros())) {
            started.countDown();
        }
        if (index < times.length() && times.compareAndSet(index, 0, micros())) {
            members.set(index, member);
        }
        int state = states.getAndUpdate(key, s -> s | 1), finished = state >> 1;
        if ((state & 1) == 1) {
            overlaps.incrementAndGet();
        }
        if (sequence < finished) {
            repeats.incrementAndGet();
        } else if (sequence > finished) {
            disordered.incrementAndGet();
        }
        if (header.getChar(12) > 0) {
            sleep(header.getChar(12) * 10_000L);
        }
        if (value[14] == 1 && failed.get(key) <= sequence) {
            failed.set(key, sequence + 1);
            states.set(key, finished << 1);
            return false;
        }
        states.set(key, Math.max(finished, sequence + 1) << 1);
        if (value[15] == 1 && sequence >= finished && openKeys.decrementAndGet() == 0) {
            last.set(micros());
            done.countDown();
        }
        return true;
    }

    /** Thread.sleep would round to milliseconds. */
    static void sleep(long nanos) {
        for (long end = System.nanoTime() + nanos; nanos > 0; nanos = end - System.nanoTime()) {
            LockSupport.parkNanos(nanos);
        }
    }

    private static long micros() {
        Instant now = Instant.now();
        return now.getEpochSecond() * 1_000_000 + now.getNano() / 1000;
    }

    /** Fields of a JSON object. */
    String progress() {
        long end = last.get() == 0 ? micros() : last.get(), finished = 0;
        for (int key = 0; key < states.length(); key++) {
            finished += states.get(key) >> 1;
        }
        return "\"Finished\":" + finished + ",\"First\":" + first + ",\"Elapsed\":" + (end - first.get()) * 1000;
    }

    /** A JSON object. */
    String findings() {
        StringJoiner finished = new StringJoiner(",", "[", "]");
        for (int key = 0; key < states.length(); key++) {
            finished.add(Integer.toString(states.get(key) >> 1));
        }
        return "{\"Finished\":%s,\"Repeats\":%s,\"Disordered\":%s,\"Overlaps\":%s,\"Times\":%s,\"Members\":%s}"
            .formatted(finished, repeats, disordered, overlaps, times, members);
    }
}
