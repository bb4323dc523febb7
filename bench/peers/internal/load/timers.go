package load

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Timers sleep as a call over the network waits: on the poller, until the kernel
// has the answer. time.Sleep wakes up to 1 ms late in an idle process, so on a
// 2.5 ms handler Go and Java would not be doing the same work.
type Timers chan *timer

type timer struct {
	fd      int
	file    *os.File
	expired [8]byte
}

// NewTimers allows n sleeps at once. They last as long as the process.
func NewTimers(n int) (Timers, error) {
	timers := make(Timers, n)
	for range n {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return nil, os.NewSyscallError("timerfd_create", err)
		}
		timers <- &timer{fd: fd, file: os.NewFile(uintptr(fd), "timer")}
	}
	return timers, nil
}

// Sleep waits for d.
func (timers Timers) Sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	t := <-timers
	err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	if err == nil {
		_, err = t.file.Read(t.expired[:])
	}
	if err != nil {
		panic(err) // work that is skipped would pass for speed
	}
	timers <- t
}
