package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	_ "time/tzdata" // every controller must know the zone of a stored spec

	"github.com/robfig/cron/v3"
)

// Window is when a group may be disturbed by what can wait. It opens at each time of Cron, for the span For.
type Window struct {
	Cron string   `json:"cron"`
	For  Duration `json:"for"`
	// Zone is empty for UTC.
	Zone string `json:"zone,omitempty"`

	schedule *cron.SpecSchedule
}

// ErrUnknownZone is the error of Compile for a Zone that does not exist.
var ErrUnknownZone = errors.New("there is no such time zone")

// Compile reads Cron and Zone. The other methods need it.
func (w *Window) Compile() error {
	zone, err := time.LoadLocation(w.Zone)
	if err != nil || zone == time.Local { // that one differs between controllers
		return ErrUnknownZone
	}
	parsed, err := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse("TZ=UTC " + w.Cron)
	if err == nil {
		w.schedule = parsed.(*cron.SpecSchedule)
		w.schedule.Location = zone
	}
	return err
}

// UnmarshalJSON compiles a stored window.
func (w *Window) UnmarshalJSON(data []byte) error {
	type fields Window
	if err := json.Unmarshal(data, (*fields)(w)); err != nil {
		return err
	}
	return w.Compile()
}

// Opening returns the start of the window that is open now, or else of the next. It is zero if there is none in five years.
func (w *Window) Opening(now time.Time) time.Time { return w.schedule.Next(now.Add(-w.For.Std())) }

// Closed reports whether there is a window, and it is not open.
func (w *Window) Closed(now time.Time) bool {
	if w == nil {
		return false
	}
	opening := w.Opening(now)
	return opening.IsZero() || opening.After(now)
}

// Closing returns the end of the window that Opening begins, with all that overlap it. It is zero if a thousand do.
func (w *Window) Closing(now time.Time) time.Time {
	for range 1000 {
		if now = w.Opening(now).Add(w.For.Std()); w.Closed(now) {
			return now
		}
	}
	return time.Time{}
}

// Format writes a time in the window's zone.
func (w *Window) Format(t time.Time) string {
	return t.In(w.schedule.Location).Format("Mon 2 Jan 2006 15:04 MST")
}

func (w *Window) String() string {
	return fmt.Sprintf("%s for %s, %s", w.Cron, w.For, cmp.Or(w.Zone, "UTC"))
}

// InWindow marks a change that begins steps only while its group's window is open.
type InWindow struct {
	// Size is the group's size before the change. Repairs keep to it meanwhile.
	Size int `json:"size"`
	// Except holds the instances for which a later request does not wait.
	Except Numbers `json:"except,omitempty"`
}
