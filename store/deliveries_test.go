package store_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/store"
)

func TestDeliveries(t *testing.T) {
	storetest.Each(t, func(t *testing.T, location string) {
		d, ctx, data := storetest.Open(t, location).Deliveries(), t.Context(), []byte("{}")
		ok(t, d.Add(ctx, "ann", "one", 0, []store.Delivery{{Seq: 1, Anchor: "a", Data: data}, {Seq: 2, Anchor: "b", Hides: true, Data: data}}))
		ok(t, d.Add(ctx, "ann", "one", time.Hour, []store.Delivery{{Seq: 3, Anchor: "c", Data: data}}))
		ok(t, d.Add(ctx, "bob", "two", time.Hour, []store.Delivery{{Seq: 1, Anchor: "c", Data: data}}))
		if err := d.Add(ctx, "ann", "one", time.Hour, []store.Delivery{{Seq: 3, Anchor: "x"}, {Seq: 4, Anchor: "y"}}); !errors.Is(err, store.ErrOvertaken) {
			t.Errorf("a stale writer got %v", err)
		}
		for _, anchors := range [][]string{{"c"}, {"x", "b", "c"}} {
			if runs, err := d.Runs(ctx, "ann", anchors); !slices.Equal(runs, []string{"one"}) {
				t.Errorf("%q are in %q, %v", anchors, runs, err)
			}
		}

		ok(t, d.Sweep(ctx))
		left, err := d.Read(ctx, "one", 0)
		ok(t, err)
		if diff := cmp.Diff([]store.Delivery{{Seq: 2, Anchor: "b", Hides: true}, {Seq: 3, Anchor: "c", Data: data}}, left,
			cmpopts.IgnoreFields(store.Delivery{}, "Lasts")); diff != "" {
			t.Error(diff)
		}
		if lasts := left[1].Lasts; lasts <= time.Minute || lasts > time.Hour {
			t.Errorf("a delivery for an hour lasts %s", lasts)
		}
		ok(t, d.Add(ctx, "ann", "three", time.Hour, []store.Delivery{{Seq: 1, Anchor: "b", Data: data}}))
		if runs, err := d.Runs(ctx, "ann", []string{"b"}); !slices.Equal(runs, []string{"three"}) {
			t.Errorf("an anchor that was delivered again is in %q, %v", runs, err)
		}
		for anchor, want := range map[string]bool{"b": true, "c": false} {
			if hid, err := d.Hid(ctx, []string{"x", anchor}); hid != want || err != nil {
				t.Errorf("%s hid turns: %t, %v", anchor, hid, err)
			}
		}
	})
}
