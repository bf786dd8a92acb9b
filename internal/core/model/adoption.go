package model

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Manifest is the part of an instance's record that cannot be worked out again from the spec. A
// provider keeps it with the instance, so that the instance can be adopted once the record is gone.
type Manifest struct {
	Name    string                `json:"name"`
	Number  int                   `json:"number"`
	Machine Machine               `json:"machine,omitzero"`
	Ports   map[string]int        `json:"ports,omitempty"`
	Volumes map[string]Attachment `json:"volumes,omitempty"`
	Handle  string                `json:"handle,omitempty"`
}

// Manifest returns the instance's manifest as one word of letters, digits, - and _.
func (in *Instance) Manifest() string {
	data, _ := json.Marshal(Manifest{in.Name, in.Number, in.Machine, in.Ports, in.Volumes, in.Handle}) // plain data
	return base64.RawURLEncoding.EncodeToString(data)
}

// PlacedManifest is Manifest for a Create, whose placement the record does not have yet.
func (in *Instance) PlacedManifest(placed Placement) string {
	after := *in
	after.Address, after.Handle, after.Volumes = cmp.Or(placed.Address, in.Address), cmp.Or(placed.Handle, in.Handle), map[string]Attachment{}
	for name, v := range in.Volumes {
		after.Volumes[name] = Attachment{ID: v.ID, Path: cmp.Or(placed.Volumes[name], v.Path)}
	}
	return after.Manifest()
}

// VolumeRecords returns the records that the instance's volumes have while they are attached to it.
func (in *Instance) VolumeRecords(spec *GroupSpec) (volumes []*Volume) {
	for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
		volumes = append(volumes, &Volume{
			ID: in.Volumes[name].ID, Name: name, Path: in.Volumes[name].Path, State: Attached,
			Group: in.Group, Instance: in.ID, Owner: in.Name, Within: in.Volumes[spec.Volumes[name].Within].ID,
		})
	}
	return volumes
}

// ParseManifest reads what Instance.Manifest wrote.
func ParseManifest(word string) (m Manifest, err error) {
	data, err := base64.RawURLEncoding.DecodeString(word)
	if err == nil {
		err = json.Unmarshal(data, &m)
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("cannot read the manifest: %w", err)
	}
	return m, nil
}

// Claimer is a provider that can take over a program that it did not start.
type Claimer interface {
	// Claim makes a running service the main unit of an instance that Create has made, without
	// restarting it. From then on the instance is listed as running, only ebb starts the service, and
	// a stop ends it. The next start runs the spec's unit in its place.
	Claim(ctx context.Context, s *Subject, service string) error
}

// Recognizer is a flavor that can tell how instances without a record stand in their cluster.
type Recognizer interface {
	// Recognize changes nothing. c has no ID, and its members have no Member or Notes. It fails if
	// they are not all of one cluster.
	Recognize(ctx context.Context, c *Cluster) (Census, error)
}

// Census is a cluster's own list of its members, matched with instances.
type Census struct {
	ClusterID string
	// Members maps an instance's ID to its membership. An instance that is not a member is left out.
	Members map[string]Membership
	// Strangers describes the members that are none of the instances.
	Strangers []string
}

// Reconciliation is what the records of a group become, so that they agree with what runs.
type Reconciliation struct {
	// Before are the records that it was worked out from.
	Before []*Instance
	// Spec has the size that was found, and Older the specs of the other revisions that run.
	Spec  *GroupSpec
	Older map[string]*GroupSpec
	// Instances take the place of Before, oldest first.
	Instances []*Instance
	ClusterID string
}
