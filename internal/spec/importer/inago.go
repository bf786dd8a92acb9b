package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"example.com/ebb/internal/spec"
)

// service is one unit file of an Inago group.
type service struct {
	file    string
	options []*unit.UnitOption
}

// words returns all that the file gives for the options, which may each be repeated.
func (s service) words(section string, names ...string) (words []string) {
	for _, o := range s.options {
		if o.Section == section && slices.Contains(names, o.Name) {
			words = append(words, strings.Fields(o.Value)...)
		}
	}
	return words
}

func (s service) last(name string) string {
	words := append([]string{""}, s.words("Service", name)...)
	return words[len(words)-1]
}

func (s service) isTemplate() bool { return strings.HasSuffix(s.file, "@.service") }

// exits reports whether systemd calls the service inactive once its work is done.
func (s service) exits() bool {
	return s.last("Type") == "oneshot" && !slices.Contains([]string{"1", "yes", "true", "on"}, s.last("RemainAfterExit"))
}

// names reports whether one of the options names the other service of the same slice.
func (s service) names(other service, options ...string) bool {
	return slices.Contains(s.words("Unit", options...), strings.Replace(other.file, "@.", "@%i.", 1))
}

func (d *draft) readInago(dir string, size int) error {
	whole, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	prefix := filepath.Base(whole)
	services, err := d.readServices(dir, prefix)
	switch {
	case err != nil:
		return err
	case len(services) == 0:
		return fmt.Errorf("%s is no Inago group: it has no .service file whose name begins with %s", dir, prefix)
	case slices.ContainsFunc(services, func(s service) bool { return s.isTemplate() != services[0].isTemplate() }):
		return fmt.Errorf("%s is no Inago group: either all its units are templates, named NAME@.service, or none is", dir)
	case size > 1 && !services[0].isTemplate():
		return fmt.Errorf("the units of %s are not templates, so it cannot have %d slices", dir, size)
	}
	var units mapping
	services = inStartOrder(services)
	for i, s := range services {
		short := strings.TrimRight(strings.TrimSuffix(strings.TrimPrefix(s.file, prefix), ".service"), "@")
		name, settings := nameFor(short, units), mapping{{"unitFile", literal(filepath.Join(dir, s.file))}}
		if s.exits() || s.last("Restart") == "no" {
			settings.add("restart", "never")
		}
		if units.add(name, settings); i == 0 && len(services) > 1 {
			d.notef("%s comes first, so it is the main unit: the others stop when it does", s.file)
		}
		d.noteService(s)
	}
	group := mapping{{"size", size}, {"provider", "systemd"}, {"units", units}}
	if !services[0].isTemplate() {
		group.add("update", mapping{{"minAlive", 0}})
		d.notef("a machine can run these units only once, so an update stops them first; minAlive: 0 accepts that")
	}
	d.notef("the group runs on the controller's machine; for fleet's machines, add an inventory group and name it in hosts")
	d.groups.add(d.groupName(prefix), group)
	return nil
}

func (d *draft) readServices(dir, prefix string) (services []service, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		switch info, err := os.Stat(path); {
		case err == nil && !info.Mode().IsRegular():
		case !strings.HasPrefix(name, prefix):
			if strings.HasSuffix(name, ".service") {
				d.notef("%s is left out, as Inago left it out: its name does not begin with %s", name, prefix)
			}
		case !strings.HasSuffix(name, ".service"):
			d.notef("%s is left out: ebb runs services only", name)
		default:
			source, err := spec.ReadFile(path)
			if err != nil {
				return nil, err
			}
			text, err := spec.Text(source, path)
			if err != nil {
				return nil, err
			}
			options, err := unit.DeserializeOptions(strings.NewReader(text))
			if err != nil {
				return nil, fmt.Errorf("cannot read %s: %w", path, err)
			}
			services = append(services, service{name, options})
		}
	}
	return services, nil
}

// inStartOrder puts each service after those that it names, and otherwise keeps the order of the
// names. Those that exit go last, since the main unit has to last; systemd still starts what a
// service requires before it.
func inStartOrder(services []service) (ordered []service) {
	left := slices.DeleteFunc(slices.Clone(services), service.exits)
	free := func(s service) bool {
		return !slices.ContainsFunc(left, func(other service) bool {
			follows := s.names(other, "After", "Requires", "BindsTo", "PartOf") && !s.names(other, "Before") || other.names(s, "Before")
			return follows && other.file != s.file
		})
	}
	for len(left) > 0 {
		next := max(slices.IndexFunc(left, free), 0)
		ordered = append(ordered, left[next])
		left = slices.Delete(left, next, next+1)
	}
	return append(ordered, slices.DeleteFunc(services, func(s service) bool { return !s.exits() })...)
}

func (d *draft) noteService(s service) {
	if s.exits() {
		d.notef("%s exits when it is done, and ebb takes that for a crash: add RemainAfterExit=yes to it", s.file)
	}
	advice := map[string]string{
		"Conflicts":       "ebb spreads a group over its hosts by itself",
		"MachineOf":       "the units of an instance always share a machine",
		"Global":          "set the size to the number of hosts",
		"MachineMetadata": "list the machines that match in an inventory group",
		"MachineID":       "list that machine in an inventory group",
	}
	usesFleet := false
	for _, o := range s.options {
		usesFleet = usesFleet || strings.Contains(o.Value, "fleetctl")
		if o.Section != "X-Fleet" {
			continue
		}
		if why := advice[o.Name]; why != "" {
			d.notef("%s: %s=%s has no effect: %s", s.file, o.Name, o.Value, why)
		} else {
			d.notef("%s: %s=%s has no effect", s.file, o.Name, o.Value)
		}
	}
	if usesFleet {
		d.notef("%s calls fleetctl: give it the addresses of other groups with needs and a template in env", s.file)
	}
}
