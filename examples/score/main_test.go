package main

import (
	"testing"

	"github.com/toolgate/toolgate/toolgatetest"
)

func TestOnlyARealScoreIsGraded(t *testing.T) {
	srv := toolgatetest.New(t,
		toolgatetest.Call("score_checker", `{"score":"0.6"}`).Call("score_checker", `{"score":60}`).
			Call("score_checker", `{"score":0.6}`).Call("score_checker", `{"score":0.5}`),
		toolgatetest.Text("You passed!"))
	result, err := ask(t.Context(), srv.Model(), "My score is 0.6")
	if err != nil || result.Text != "You passed!" {
		t.Fatalf("got %q, %v", result.Text, err)
	}
	got := srv.Requests()[1].Results()
	if !got[0].IsError || !got[1].IsError || got[2].Text != "Pass" || got[3].Text != "Fail" {
		t.Errorf("the model was told %+v", got)
	}
}
