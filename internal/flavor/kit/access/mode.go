package access

import (
	"encoding/json"
	"fmt"

	"example.com/ebb/internal/core/model"
)

// Mode records how a member was secured when it joined. A flavor embeds it in its notes.
type Mode struct {
	TLS *bool `json:"tls,omitempty"`
	// Issued says that ebb issued its certificate.
	Issued bool `json:"issued,omitempty"`
}

// ModeOf returns the mode of a member that joins with these settings.
func ModeOf(t *TLS) Mode { return Mode{TLS: new(t != nil), Issued: t.Issued()} }

// SameMode fails if the spec has switched TLS on or off since a member joined. Members on either
// side of the switch cannot talk, so a rolling change would split the cluster. As the error of an
// observation it keeps ebb from taking the members for unhealthy and restarting them.
func SameMode(t *TLS, c *model.Cluster) error {
	for _, in := range c.Members {
		var mode Mode
		switch {
		case json.Unmarshal(in.Notes, &mode) != nil || mode.TLS == nil:
		case *mode.TLS != (t != nil):
			return fmt.Errorf("tls cannot be switched on or off in a living cluster: put it back as it was when %s joined", in.Name)
		case mode.Issued != t.Issued():
			return fmt.Errorf("a living cluster cannot switch between tls: auto and your own files: put it back as it was when %s joined", in.Name)
		}
	}
	return nil
}
