//go:build real && linux

package torture

import (
	"context"
	"fmt"
	"time"

	"example.com/ebb/internal/testkit/ebbtest"
)

// shortLife is that of certificates which are renewed, and may expire, within a sequence.
const shortLife = 30 * time.Second

// fetchLogin asks ebb for what clients need now. Where it does not answer, they keep what they have.
func (r *rig) fetchLogin() {
	if !r.auth || r.unattended {
		return
	}
	if login, err := r.user.Connect(group); err == nil {
		r.login.Store(&login)
	}
}

// credentialMove rotates something, or lets the certificates expire.
func (r *rig) credentialMove() {
	rotate := func(what string) bool {
		overlap := pick(r.targets, "0s", "0s", "3s")
		if what == "password" && !r.isValkey() {
			overlap = "0s"
		}
		_, stored := r.change("rotate", group, what, "--overlap", overlap)
		return stored
	}
	switch roll := r.choices.IntN(10); {
	case roll < 4 && r.generated:
		rotate("password")
	case roll < 4 || !r.tls:
		old := r.user.Read("password.txt")
		if r.user.Write("password.txt", fmt.Sprintf("another \"password\" %d\n", r.targets.Uint32())); !rotate("password") {
			r.user.Write("password.txt", old)
		}
	case roll < 7:
		rotate("ca")
	case roll < 9 || !r.expiring || r.controllers:
		rotate("certificates")
	default:
		r.killController()
		r.note("no controller runs until all certificates have expired")
		time.Sleep(shortLife + time.Second)
	}
}

// judgeCredentials demands that what was rotated in an episode no longer gets a client in.
func (r *rig) judgeCredentials(before *ebbtest.Login) {
	now := r.login.Load()
	if !r.auth {
		return
	}
	defer r.login.Store(now)
	r.unattended = true
	defer func() { r.unattended = false }()
	try := func(what string, old ebbtest.Login) {
		r.login.Store(&old)
		for _, endpoint := range r.endpoints() {
			ctx, cancel := context.WithTimeout(r.Context(), writeTimeout)
			_, err := r.program.members(ctx, []string{endpoint})
			if cancel(); err == nil {
				r.fail(falseStatus, "the group is called settled, and %s takes a client with %s", endpoint, what)
			}
		}
	}
	if old := *now; before.Password != now.Password {
		old.Password = before.Password
		try("the old password", old)
	}
	if old := *now; r.generated && !before.TLS.RootCAs.Equal(now.TLS.RootCAs) {
		old.TLS = now.TLS.Clone()
		old.TLS.RootCAs = before.TLS.RootCAs
		try("trust in the old authority alone", old)
	}
}
