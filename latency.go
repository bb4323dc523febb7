package spout

import (
	"slices"
	"time"
)

// Latencies is a histogram of durations.
type Latencies struct {
	Count int64         `json:"count"`
	Sum   time.Duration `json:"sum_ns"`
	// Buckets ascend, and each counts those before it too. What is above the last is only in Count.
	Buckets []LatencyBucket `json:"buckets"`
}

// LatencyBucket says how many durations were at most UpTo.
type LatencyBucket struct {
	UpTo  time.Duration `json:"up_to_ns"`
	Count int64         `json:"count"`
}

var latencyBounds = [...]time.Duration{
	100 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond,
	500 * time.Millisecond, time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
}

type histogram struct {
	counts [len(latencyBounds) + 1]int64
	sum    time.Duration
}

// add notes n calls that took total between them.
func (h *histogram) add(total time.Duration, n int) {
	if n > 0 {
		bucket, _ := slices.BinarySearch(latencyBounds[:], total/time.Duration(n))
		h.counts[bucket] += int64(n)
		h.sum += total
	}
}

func (h *histogram) report() Latencies {
	report := Latencies{Sum: h.sum}
	for i, count := range h.counts {
		if report.Count += count; i < len(latencyBounds) {
			report.Buckets = append(report.Buckets, LatencyBucket{latencyBounds[i], report.Count})
		}
	}
	return report
}
