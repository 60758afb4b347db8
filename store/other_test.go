//go:build !linux && !darwin

package store_test

import (
	"os"
	"testing"
	"time"
)

func limitFiles(uint64) error { return nil }

func pause(t *testing.T, _ *os.Process) (wake func()) {
	t.Skip("this test needs SIGSTOP")
	return nil
}

func cpuTime() time.Duration { return 0 } // not measured here
