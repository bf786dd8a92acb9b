package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"example.com/ebb/internal/core/model"
)

const (
	// keyPrefix begins the name of each pinned key in the store, and pinSuffix ends that of its copy.
	keyPrefix = "ssh/"
	pinSuffix = ".hostkey"
)

// KeepKeys makes the store the home of the keys that are pinned at first contact, so that every
// controller holds a host to the same one. It drops the keys of hosts that none of these records
// names. Call it before the runner is used.
func (r *Runner) KeepKeys(ctx context.Context, store model.Blobs, instances []*model.Instance, volumes []*model.Volume) {
	r.pool.keys = store
	stored, err := store.Keys(ctx, keyPrefix)
	used := map[string]bool{}
	for _, in := range instances {
		used[in.ID] = true
	}
	for _, v := range volumes {
		if v.Host != nil {
			used[v.Host.ID] = true
		}
	}
	for _, key := range stored {
		if !used[strings.TrimPrefix(key, keyPrefix)] {
			err = errors.Join(err, store.Delete(ctx, key))
		}
	}
	copies, _ := os.ReadDir(r.pool.dir) // there is no folder before the first login
	for _, file := range copies {
		if id, isPin := strings.CutSuffix(file.Name(), pinSuffix); isPin && !used[id] {
			err = errors.Join(err, os.Remove(r.pool.pinPath(id)))
		}
	}
	if err != nil {
		slog.Warn("cannot drop the keys of hosts that are gone", "error", err)
	}
}

// Visitor returns a runner with connections of its own and its files in dir. It holds hosts to the
// keys that r has pinned, and pins none.
func (r *Runner) Visitor(dir string) *Runner {
	visitor := NewRunner(dir)
	visitor.pool.keys = unwritten{r.pool.keys}
	return visitor
}

// unwritten is a store that drops what is put.
type unwritten struct{ model.Blobs }

func (unwritten) Put(context.Context, string, []byte) error { return nil }

// Forget drops the connections to a host that is gone, and its pinned key. Volumes may stay on a
// borrowed machine, so that keeps its key, and what is under way there finishes.
func (r *Runner) Forget(ctx context.Context, gone *model.Host) {
	r.shells.end(func(sh *keptShell) bool { return sh.host.ID == gone.ID })
	r.slowHosts.forget(gone.ID)
	if gone.Borrowed {
		r.pool.retire(gone.ID)
		return
	}
	r.pool.hangUp(func(h model.Host) bool { return h.ID == gone.ID })
	if os.Remove(r.pool.pinPath(gone.ID)) == nil && r.pool.keys != nil {
		_ = r.pool.keys.Delete(ctx, keyPrefix+gone.ID) // IDs are not reused, and KeepKeys clears what is left
	}
}

// pinFile is the known_hosts file of one host, relative to the pool's folder.
func pinFile(id string) string { return plainID(id) + pinSuffix }

func (p *pool) pinPath(id string) string { return filepath.Join(p.dir, pinFile(id)) }

func plainID(id string) string {
	return strings.NewReplacer("%", "_", "+", "_").Replace(url.QueryEscape(id))
}

// alias is the name that a host's key goes by. Clouds give an address to one machine after another,
// so the key goes with the ID. It is empty for a machine that was there before ebb and whose key
// nobody has named: the user's known_hosts may know that one by its address.
func alias(h *model.Host) string {
	if h.Borrowed && h.HostKey == "" {
		return ""
	}
	return "ebb-" + plainID(h.ID)
}

// trust says which keys the host may have: the provider's, or else the one seen at first contact,
// and any that the user's known_hosts has for it.
func (p *pool) trust(ctx context.Context, h *model.Host, v *invocation) error {
	pins, err := p.pinsOf(ctx, h)
	if err == nil && (pins != "" || p.keys != nil) {
		err = replaceFile(p.pinPath(h.ID), pins)
	}
	if err != nil {
		return err
	}
	known, insists, err := usersTrust(ctx, *v)
	if err != nil {
		return err
	}
	v.pinning = pins == ""
	info, err := os.Stat(p.pinPath(h.ID))
	strict := err == nil && info.Size() > 0
	if name := alias(h); name != "" {
		v.set("HostKeyAlias="+name, "GlobalKnownHostsFile=/dev/null")
	} else {
		strict = strict || insists
	}
	files := pinFile(h.ID) // ssh adds a new key to the first file
	for _, path := range known {
		files += " " + pathOption(path)
	}
	v.set("UserKnownHostsFile=" + files)
	if strict {
		v.set("StrictHostKeyChecking=yes")
	} else {
		v.set("StrictHostKeyChecking=accept-new")
	}
	return nil
}

// pinsOf returns the host's keys on record, as lines of known_hosts.
func (p *pool) pinsOf(ctx context.Context, h *model.Host) (string, error) {
	if h.HostKey == "" && p.keys != nil {
		stored, _, err := p.keys.Get(ctx, keyPrefix+h.ID)
		return string(stored), err
	}
	var pins strings.Builder
	for line := range strings.Lines(strings.TrimSpace(h.HostKey)) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			return "", errors.New("its hostKey is not a public key such as `ssh-ed25519 AAAA...`")
		}
		fmt.Fprintln(&pins, alias(h), fields[0], fields[1])
	}
	return pins.String(), nil
}

// storeKey stores the key that a first login has pinned. No session is opened before that.
func (p *pool) storeKey(ctx context.Context, h *model.Host, v invocation) error {
	if !v.pinning || p.keys == nil {
		return nil
	}
	pins, err := os.ReadFile(p.pinPath(h.ID))
	if len(pins) == 0 { // without an error, the user's known_hosts has vouched for it
		return err
	}
	return p.keys.Put(ctx, keyPrefix+h.ID, pins)
}

func replaceFile(path, content string) error {
	next := path + "." + rand.Text()
	if err := os.WriteFile(next, []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(next, path)
}

// usersTrust asks ssh what the user's configuration says of the host's key.
func usersTrust(ctx context.Context, v invocation) (knownHosts []string, strict bool, err error) {
	cmd, stderr := grouped(ctx, v.args([]string{"-G"})), &tail{limit: maxStderr}
	cmd.Stderr = stderr
	config, err := cmd.Output()
	if err != nil {
		return nil, false, fmt.Errorf("cannot read the SSH configuration: %s", cmp.Or(LastLines(string(stderr.data), 3), err.Error()))
	}
	knownHosts, strict = parseTrust(string(config))
	return knownHosts, strict, nil
}

func parseTrust(config string) (knownHosts []string, strict bool) {
	for line := range strings.Lines(config) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "stricthostkeychecking":
			strict = value == "true" || value == "yes"
		case "userknownhostsfile":
			// Paths come unquoted, so a word that does not begin one goes with the one before.
			for _, word := range strings.Fields(value) {
				if word[0] == '/' || word[0] == '~' {
					knownHosts = append(knownHosts, word)
				} else if last := len(knownHosts) - 1; last >= 0 {
					knownHosts[last] += " " + word
				}
			}
		}
	}
	return knownHosts, strict
}

// explain turns what ssh said of a failed login into a reason.
func explain(h *model.Host, said string) string {
	said = strings.ReplaceAll(said, "\r", "")
	if !strings.Contains(said, "REMOTE HOST IDENTIFICATION HAS CHANGED") {
		return cmp.Or(strings.ReplaceAll(LastLines(said, 2), "\n", " "), "the login ended without a shell")
	}
	_, offending, _ := strings.Cut(said, "Offending ")
	offending, _, _ = strings.Cut(offending, "\n")
	const changed = "its host key has changed, so ebb ran nothing there. If you know why, "
	switch {
	case !strings.Contains(offending, pinFile(h.ID)):
		return "a host key has changed, so ebb ran nothing there: it differs from the " + offending
	case h.Borrowed:
		return changed + "give the machine its new key as hostKey in the inventory, and apply"
	}
	return changed + "add the line `" + alias(h) + " NEW-PUBLIC-KEY` to ~/.ssh/known_hosts"
}
