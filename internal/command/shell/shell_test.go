package shell

import (
	"os/exec"
	"strings"
	"testing"
)

func run(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.Command("sh")
	cmd.Stdin, cmd.Dir = strings.NewReader(script), t.TempDir()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"", "-n", "it's \"$(echo x)\" `echo y` $HOME * ~", `\c\0101\n%s\`, "two\nlines\n\n", "\x01" + "7\xffé", "nul\x00" + "1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := run(t, Print(text)); got != text {
			t.Errorf("Print gave %q", got)
		}
		export, err := Export([]string{"TEXT=" + text})
		if (err != nil) != strings.ContainsRune(text, 0) {
			t.Fatalf("Export: %v", err)
		} else if err != nil {
			return
		}
		if got := run(t, export+`; printf '%s|' "$TEXT" `+Quote(text, text)); got != strings.Repeat(text+"|", 3) {
			t.Errorf("Export and Quote gave %q", got)
		}
	})
}

func TestABadNameIsRefusedWithoutItsValue(t *testing.T) {
	for _, name := range []string{"", "1A", "A B", "A;B", "A-B"} {
		if err := CheckEnv([]string{name + "=s3cret"}); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: %v", name, err)
		}
	}
}
