package config

import (
	"errors"
	"io"
	"testing"
)

func TestCloseEndsEverythingOnceInReverseOrder(t *testing.T) {
	var set Toolset
	var closed string
	set.onClose(func() error { closed += "a"; return nil })
	set.onClose(func() error { closed += "b"; return io.ErrClosedPipe })
	first, second := set.Close(), set.Close()
	if closed != "ba" || !errors.Is(first, io.ErrClosedPipe) || second != nil {
		t.Errorf("closed %q, with %v and then %v", closed, first, second)
	}
}
