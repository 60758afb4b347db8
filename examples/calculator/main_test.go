package main

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/toolgatetest"
)

func TestCalculator(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), toolgatetest.New(t, script()...).Model(), &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"add: The call was refused", "/a: ", "\nadd: 8\nmultiply: 28.0\nThe sum is 8"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}
