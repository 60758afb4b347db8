package code

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	measureInterval = 20 * time.Millisecond
	// maxFailedMeasurements allows for those that fail because the sandbox is ending.
	maxFailedMeasurements = 100
)

// watchUsage measures a bubblewrap sandbox until ctx ends, or until the sandbox must be stopped.
// It then returns why. The reader holds what bubblewrap wrote to --info-fd.
//
// The kernel limits each process's address space and each scratch folder's size. Limiting their
// sum would take a cgroup, which most users may not create. So the sum is measured from outside,
// and [memoryFilter] refuses the kinds of memory that this would miss.
func (e *executor) watchUsage(ctx context.Context, info io.Reader) error {
	var sandbox struct {
		PID int `json:"child-pid"`
	}
	if err := json.NewDecoder(info).Decode(&sandbox); err != nil {
		return fmt.Errorf("its memory cannot be measured: bubblewrap did not name its process: %w", err)
	}
	root := fmt.Sprintf("/proc/%d/root", sandbox.PID)
	ticker := time.NewTicker(measureInterval)
	defer ticker.Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		memory, processes, err := measure(root, e.MaxMemory)
		switch {
		case err != nil && failures == maxFailedMeasurements:
			return fmt.Errorf("its memory cannot be measured: %w", err)
		case err != nil:
			failures++
		case memory > e.MaxMemory:
			return fmt.Errorf("its processes and its files in /tmp and /dev/shm held more than %d MiB of memory", e.MaxMemory>>20)
		case processes > maxProcesses: // the kernel exempts root from its own limit
			return fmt.Errorf("it had more than %d processes", maxProcesses)
		}
	}
}

// measure returns the bytes that a sandbox holds, and its number of processes. A figure within the
// limit may be too high.
func measure(root string, limit int64) (memory int64, processes int, err error) {
	var inFiles int64
	for _, dir := range scratchDirs {
		used, err := bytesUsed(root + dir)
		if err != nil {
			return 0, 0, err
		}
		inFiles += used
	}
	dirs, _ := filepath.Glob(root + "/proc/[0-9]*") // the pattern is valid
	memory = inFiles
	for _, dir := range dirs {
		memory += quickMemory(dir)
	}
	if memory <= limit {
		return memory, len(dirs), nil
	}
	// That sum counts the pages that forked processes share once for each. Dividing them is slower.
	memory = inFiles
	for _, dir := range dirs {
		share, found := processMemory(dir, "smaps_rollup", "Pss_Anon", "SwapPss")
		if !found {
			share = quickMemory(dir)
		}
		memory += share
	}
	return memory, len(dirs), nil
}

func quickMemory(dir string) int64 {
	memory, _ := processMemory(dir, "status", "RssAnon", "VmSwap") // a process that has ended holds none
	return memory
}

// processMemory adds two fields of a process's file in /proc.
func processMemory(dir, file, resident, swapped string) (bytes int64, found bool) {
	read := func(dir string) (int64, bool) {
		data, _ := os.ReadFile(filepath.Join(dir, file))
		inMemory, found := kilobytes(string(data), resident)
		inSwap, _ := kilobytes(string(data), swapped)
		return (inMemory + inSwap) << 10, found
	}
	if bytes, found := read(dir); found {
		return bytes, true
	}
	// Once the first thread has ended, only the others report the process's memory.
	threads, _ := filepath.Glob(dir + "/task/*")
	for _, thread := range threads {
		if bytes, found := read(thread); found {
			return bytes, true
		}
	}
	return 0, false
}

// kilobytes reads a line such as "RssAnon:  812 kB".
func kilobytes(text, field string) (int64, bool) {
	_, rest, _ := strings.Cut(text, "\n"+field+":")
	number, _, _ := strings.Cut(rest, "kB")
	value, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return value, err == nil
}
