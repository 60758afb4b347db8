package ape_test

import (
	"regexp"
	"testing"
)

func TestThePrimersSourceCompiles(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```ape\n(.*?)```").FindAllStringSubmatch(readFile(t, "primer.md"), -1)
	if len(blocks) == 0 {
		t.Error("the primer has no APE")
	}
	for _, block := range blocks {
		compile(t, block[1])
	}
}
