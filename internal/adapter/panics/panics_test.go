package panics_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/sourcegraph/conc/iter"

	"example.com/ebb/internal/adapter/panics"
)

func faultyAdapter(*int) { panic("no such member") }

func TestAPanicInNestedFanOutsIsLoggedWithItsOwnStack(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	err := panics.Catch(func() error {
		iter.ForEach([]int{1, 2}, func(*int) { iter.ForEach([]int{1, 2}, faultyAdapter) })
		return nil
	})
	if want := "a fault in ebb, whose log has the details: no such member"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if !strings.Contains(log.String(), "faultyAdapter") {
		t.Errorf("the log does not say where it began: %s", &log)
	}
}
