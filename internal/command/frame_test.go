package command

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

func FuzzFrame(f *testing.F) {
	f.Add("motd", "out\x1eMAR", "later", uint8(0))
	f.Add("", "", "\x1eMARK\n", uint8(200))
	f.Fuzz(func(t *testing.T, before, inside, after string, chunk uint8) {
		const mark = "\x1eMARK"
		if strings.Contains(before, mark) || strings.Contains(inside, mark) {
			t.Skip()
		}
		var got bytes.Buffer
		finished := false
		frame := newFrame(mark, &got, func() { finished = true })
		for part := range slices.Chunk([]byte(before+mark+"\n"+inside+mark+"42\n"+after), int(chunk)+1) {
			_, _ = frame.Write(part)
		}
		if got.String() != inside || frame.trailer != "42" || !finished {
			t.Fatalf("got %q and the trailer %q; finished: %t", got.String(), frame.trailer, finished)
		}
	})
}

func FuzzTrust(f *testing.F) {
	f.Add("stricthostkeychecking true\nuserknownhostsfile /a b/c ~/d\n")
	f.Fuzz(func(t *testing.T, config string) {
		files, _ := parseTrust(config)
		for _, file := range files {
			if file[0] != '/' && file[0] != '~' || strings.Contains(file, "\n") {
				t.Fatalf("%q is not a path", file)
			}
		}
	})
}
