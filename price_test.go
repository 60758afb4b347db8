package toolgate_test

import (
	"context"
	"errors"
	"testing"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/spend"
	tt "github.com/toolgate/toolgate/toolgatetest"
)

func TestAFailedCallIsChargedIfItMayHaveTakenEffect(t *testing.T) {
	failure := errors.New("the connection dropped")
	for _, c := range []struct {
		effect toolgate.Effect
		err    error
		want   spend.USD
	}{
		{toolgate.Write, failure, spend.Dollar},
		{toolgate.Idempotent, failure, spend.Dollar},
		{toolgate.Write, toolgate.NoEffect(failure), 0},
		{toolgate.Read, failure, 0},
	} {
		send := newSpy("send", anyObject, func(context.Context) (string, error) { return "", c.err }, toolgate.Price(spend.Dollar))
		send.Effect = c.effect
		srv := tt.New(t, tt.Call("send", "{}").Tokens(1, 1), tt.Text("done").Tokens(1, 1))
		result := mustRun(t, newAgent(t, srv, toolgate.Config{}, send.Tool), toolgate.StopDone, "go")
		if got := result.Cost.Exact / spend.Dollar * spend.Dollar; got != c.want {
			t.Errorf("%s, %v: the run cost %v", c.effect, c.err, result.Cost)
		}
	}
}
