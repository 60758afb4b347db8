package main

import (
	"strings"
	"testing"
)

func TestFourMessagesAndTheExactCost(t *testing.T) {
	var out strings.Builder
	if err := rehearse(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	const want = `user_proxy (to assistant): What's the weather in Toronto?
assistant (to user_proxy): [call get_weather] {"location":"Toronto, ON"}
user_proxy (to assistant): [result of get_weather] Absolutely cloudy and rainy
assistant (to user_proxy): The tool returned that the current weather in Toronto, ON is absolutely cloudy and rainy.
1533 tokens in, 100 out: $0.030495
`
	if out.String() != want {
		t.Errorf("printed:\n%s", &out)
	}
}
