package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const mebibyte = 1 << 20

// series is the results of one trial, round by round.
type series []result

func rate(r result) float64     { return float64(r.Records) / r.Elapsed.Seconds() }
func resident(r result) float64 { return float64(r.ResidentBytes) / mebibyte }

func (s series) sorted(figure func(result) float64) (values []float64) {
	for _, r := range s {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return values
}

func (s series) median(figure func(result) float64) float64 { return s.sorted(figure)[len(s)/2] }

// compare runs the trials in turn, n times, and prints a line for each.
func compare(ctx context.Context, n int, trials ...trial) ([]series, error) {
	all := make([]series, len(trials))
	for range n {
		for i, t := range trials {
			r, err := spawn(ctx, t)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", t.Name, err)
			}
			all[i] = append(all[i], r)
		}
	}
	for i, s := range all {
		rates := s.sorted(rate)
		fmt.Printf("%-22s %9.0f records/s (%.0f to %.0f)  %6.2f µs CPU, %.2f allocations and %.2f reads a record  %4.0f MiB resident\n",
			trials[i].Name, s.median(rate), rates[0], rates[len(rates)-1],
			s.median(func(r result) float64 { return float64(r.CPU.Microseconds()) / float64(r.Records) }),
			s.median(func(r result) float64 { return float64(r.Allocations) / float64(r.Records) }),
			s.median(func(r result) float64 { return float64(r.Fetched) / float64(r.Records) }), s.median(resident))
	}
	return all, nil
}

// peakResident reads a process's high-water mark. That of getrusage will not
// do, because a child inherits its parent's.
func peakResident(pid int) (bytes int64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &bytes)
	return bytes << 10, err
}

func spawn(ctx context.Context, t trial) (r result, err error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	spec, err := json.Marshal(t)
	if err != nil {
		return r, err
	}
	cmd := exec.CommandContext(ctx, self, "-brokers", *brokers, "-profile", *profile, "-trial", string(spec))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(out, &r)
	r.CPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return r, err
}
