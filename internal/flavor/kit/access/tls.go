// Package access holds the `tls` and `auth` settings that all flavors share, and all that is the same
// about them for any program: issuing, connecting, watching expiry and checking rotations.
package access

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
)

const (
	defaultValidFor = model.Duration(90 * 24 * time.Hour)
	minValidFor     = model.Duration(10 * time.Second)
)

// TLS has ebb issue the certificates, or names PEM files on the controller. Those are read whenever
// they are used, so a renewed certificate needs no new spec.
type TLS struct {
	Auto     bool           `json:"auto,omitempty"`
	ValidFor model.Duration `json:"validFor,omitempty"`
	// Names are further names and addresses at which clients reach the members.
	Names []string `json:"names,omitempty"`

	CA string `json:"ca,omitempty"`
	// Cert and Key are what a member presents, to clients and to its peers.
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
	// ClientCert and ClientKey are what ebb presents. The default is the member's own pair.
	ClientCert string `json:"clientCert,omitempty"`
	ClientKey  string `json:"clientKey,omitempty"`
	// ServerName is the name that ebb expects in a member's certificate, in place of its address.
	ServerName string `json:"serverName,omitempty"`
}

// SetAuto takes the short form.
func (t *TLS) SetAuto() { t.Auto = true }

// Issued reports whether ebb issues the certificates. The settings may be nil.
func (t *TLS) Issued() bool { return t != nil && t.Auto }

// Check adds the faults of the settings to d. Nil settings have none.
func (t *TLS) Check(d *adapter.Description) {
	if t == nil {
		return
	}
	if t.Auto {
		t.checkAuto(d)
		return
	}
	for _, file := range []struct{ key, path string }{{"ca", t.CA}, {"cert", t.Cert}, {"key", t.Key}} {
		switch {
		case file.path == "":
			d.Refuse("flavor.tls", "tls needs "+file.key, "write tls: auto, or tls: {ca: ca.pem, cert: member.pem, key: member-key.pem}")
		case strings.Contains(strings.ReplaceAll(file.path, model.SampleName, ""), "{{"):
			d.Refuse("flavor.tls."+file.key, "a path under tls is not a template", "only "+model.SampleName+" is replaced")
		}
	}
	if (t.ClientCert == "") != (t.ClientKey == "") {
		d.Refuse("flavor.tls", "clientCert and clientKey go together", "give both, or neither")
	}
	if t.ValidFor != 0 || len(t.Names) > 0 {
		d.Refuse("flavor.tls", "validFor and names are for certificates that ebb issues", "add auto: true in place of the files, or remove them")
	}
}

var hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*$`)

func (t *TLS) checkAuto(d *adapter.Description) {
	if t.CA+t.Cert+t.Key+t.ClientCert+t.ClientKey+t.ServerName != "" {
		d.Refuse("flavor.tls", "with auto, tls takes only validFor and names", "remove the files, or auto")
	}
	if t.ValidFor != 0 && t.ValidFor < minValidFor || t.ValidFor == model.Forever {
		d.Refuse("flavor.tls.validFor", "validFor is from "+minValidFor.String()+" to ten years", "write it like 90d")
	}
	for _, name := range t.Names {
		if net.ParseIP(name) == nil && (len(name) > 253 || !hostName.MatchString(name)) {
			d.Refuse("flavor.tls.names", fmt.Sprintf("%.80q is neither a host's name nor an IP address", name), "write it like kv.example.org, without a port")
		}
	}
}

// Shape is the part of the settings that reaches units.
func (t *TLS) Shape() string {
	switch {
	case t == nil:
		return ""
	case t.Auto:
		return "tls auto;"
	}
	return fmt.Sprintf("tls %q %q %q;", t.CA, t.Cert, t.Key)
}

// Describe adds the settings to what the planner knows.
func (t *TLS) Describe(access *model.Access) {
	given := func(paths ...string) []string {
		return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	}
	switch {
	case t == nil:
	case t.Auto:
		access.ValidFor, access.Names = cmp.Or(t.ValidFor, defaultValidFor), t.Names
	default:
		access.Certificates, access.Keys = given(t.CA, t.Cert, t.ClientCert), given(t.Key, t.ClientKey)
	}
}
