package valkey

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/core/model"
)

// version is a release of either server. The zero value is an unknown one.
type version struct {
	name         string
	major, minor int
}

func (v version) String() string { return fmt.Sprintf("%s %d.%d", v.name, v.major, v.minor) }

var versionNumber = regexp.MustCompile(`(?:v=|:)(\d+)\.(\d+)`)

// parseVersion reads the output of --version, or an image with a tag such as redis:7.2.
func parseVersion(text string) (v version) {
	match := versionNumber.FindStringSubmatch(text)
	switch lower := strings.ToLower(text); {
	case match == nil:
		return v
	case strings.HasPrefix(lower, "valkey"):
		v.name = "Valkey"
	case strings.HasPrefix(lower, "redis:") || strings.HasPrefix(lower, "redis server"):
		v.name = "Redis"
	default:
		return v
	}
	v.major, _ = strconv.Atoi(match[1])
	v.minor, _ = strconv.Atoi(match[2])
	return v
}

func (i info) version() version {
	if number := i["valkey_version"]; number != "" {
		return parseVersion("valkey:" + number)
	}
	return parseVersion("redis:" + i["redis_version"])
}

// format returns the version of the snapshots that the server writes. The two servers share those up to 11.
func (v version) format() int {
	since := func(major, minor int) bool { return slices.Compare([]int{v.major, v.minor}, []int{major, minor}) >= 0 }
	switch {
	case v.name == "Valkey" && since(9, 0):
		return 80
	case v.name == "Redis" && since(7, 4):
		return 12
	case since(7, 2):
		return 11
	case since(7, 0):
		return 10
	}
	return 9
}

func (v version) reads(writer version) bool {
	return v.format() >= writer.format() && (v.name == writer.name || writer.format() <= 11)
}

func (l launch) version(ctx context.Context, c *model.Cluster, in *model.InstanceInfo) version {
	if l.image != "" || l.program == "" {
		return parseVersion(path.Base(l.image))
	}
	out, _ := c.Exec(ctx, in, model.Exec{Args: []string{l.program, "--version"}}) // a program that does not run loads nothing
	return parseVersion(string(out.Stdout))
}

// unreadable says that the next server cannot read the node's data, or nothing. Snapshots, logs,
// replication and MIGRATE all use the one format.
func (n *node) unreadable(ctx context.Context, c *model.Cluster, next launch) string {
	var stopped version
	if note, _ := noteOf(n.in); note != nil {
		stopped = parseVersion(note.Server)
	}
	writer, reader := cmp.Or(n.info.version(), stopped), next.version(ctx, c, n.in)
	if writer.name == "" || reader.name == "" || reader.reads(writer) {
		return ""
	}
	return fmt.Sprintf("%s cannot read the data of %s: keep that server, or start a new group and copy the keys with a client", reader, writer)
}

// CheckVersion refuses a server that cannot read the node's data, and notes one that writes what the present cannot.
func (f *flavor) CheckVersion(ctx context.Context, c *model.Cluster, next *model.Launch) (model.Upgrade, error) {
	s, err := f.surveyOne(ctx, c, next.InstanceInfo)
	if err != nil {
		return model.Upgrade{}, err
	}
	defer s.close()
	n, after := s.nodes[0], readLaunch(ctx, c, next)
	if reason := n.unreadable(ctx, c, after); reason != "" {
		return model.Upgrade{}, model.Refusef("%s", reason)
	}
	if runs, will := n.info.version(), after.version(ctx, c, n.in); runs.name != "" && will.name != "" && !runs.reads(will) {
		return model.Upgrade{From: runs.String(), To: will.String()}, nil
	}
	return model.Upgrade{}, nil
}

// tag is the form that parseVersion reads.
func (v version) tag() string { return fmt.Sprintf("%s:%d.%d", v.name, v.major, v.minor) }
