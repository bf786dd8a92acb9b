package driver

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/core/model"
)

// fingerprint prints what tells one running machine from another. Clones share the machine ID, and
// containers the boot ID too.
const fingerprint = "cat /etc/machine-id /proc/sys/kernel/random/boot_id; readlink /proc/self/ns/net || uname -n"

// MayBeOwnMachine reports whether an instance is a machine that ebb would stop or destroy, at an
// address that could be the controller's. One at a loopback address only plays a machine.
func MayBeOwnMachine(g *model.Group, in *model.Instance) bool {
	traits := g.SpecOf(in).Traits
	if traits.RunsUnits || traits.Inert || traits.Borrowed || in.Address == "" || in.Address == "localhost" {
		return false
	}
	ip, _ := netip.ParseAddr(in.Address)
	return !ip.IsLoopback()
}

// IsOwnMachine reports whether the controller runs on such an instance: it has the instance's
// address, or the instance, if it can be reached over SSH, has the controller's machine ID. An error
// means that it is not known.
func (d *Driver) IsOwnMachine(ctx context.Context, scene *model.Scene, in *model.Instance) (bool, error) {
	own, err := net.InterfaceAddrs()
	if slices.ContainsFunc(own, func(a net.Addr) bool { return strings.HasPrefix(a.String(), in.Address+"/") }) {
		return true, nil
	}
	hasGuests := slices.ContainsFunc(scene.Related, func(r model.Roster) bool { return r.Group.Spec.Hosts == in.Group.Name() })
	if !hasGuests && scene.Group.Spec.SSH == nil {
		return false, err
	}
	s, err := d.job(ctx, &model.Call{Scene: scene}).subject(in)
	if err != nil {
		return false, err
	}
	here, err := d.fingerprintOf(ctx, nil)
	if err != nil {
		return false, err
	}
	there, err := d.fingerprintOf(ctx, s.Self)
	return there == here, err
}

func (d *Driver) fingerprintOf(ctx context.Context, host *model.Host) (string, error) {
	out, err := d.Runner.Run(ctx, command.Request{Exec: model.Exec{Args: []string{"sh", "-c", fingerprint}}, Host: host})
	if err == nil {
		err = command.Failure("reading the machine's ID", out)
	}
	if err != nil {
		return "", err
	}
	return string(out.Stdout), nil
}
