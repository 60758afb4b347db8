package retry

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/journal"
)

// WhileBusy calls try until it no longer finds a run busy. A run is freed when its driver lets
// it rest, or within seconds of the driver's death. If ctx ends first, the error is both.
func WhileBusy(ctx context.Context, try func() error) error {
	backoff := Backoff{First: 20 * time.Millisecond, Max: time.Second}
	for failures := 1; ; failures++ {
		err := try()
		if !errors.Is(err, journal.ErrBusy) {
			return err
		}
		wait, _ := backoff.Delay(failures, 0)
		if interrupted := Sleep(ctx, wait); interrupted != nil {
			return errors.Join(err, interrupted)
		}
	}
}
