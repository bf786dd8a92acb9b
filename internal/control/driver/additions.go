package driver

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/spec/render"
)

// Additions returns the arguments and variables that the flavor adds to the main unit of a revision.
// They are those of a sample member, with placeholders for what differs between members. That member
// founds the cluster if the group has no instances.
func (d *Driver) Additions(ctx context.Context, scene *model.Scene, spec *model.GroupSpec) (added []string, err error) {
	err = panics.Catch(func() error {
		added, err = d.job(ctx, &model.Call{Scene: scene}).additions(spec)
		return err
	})
	return added, d.secrets.maskError(err)
}

func (j *job) additions(spec *model.GroupSpec) ([]string, error) {
	flavor, err := j.flavor(spec.Flavor)
	if err != nil {
		return nil, err
	}
	in, peer, placeholders := j.samples(spec)
	data := render.For(j.Scene, in)
	data.Files, data.Artifacts = sampleFiles, map[string]string{}
	for name := range spec.Artifacts {
		data.Artifacts[name] = "{{.Artifacts." + name + "}}"
	}
	own, err := j.unit(data, spec.Units[0], append(j.variables(in), "EBB_FILES="+sampleFiles))
	if err != nil {
		return nil, err
	}
	cluster := j.cluster()
	if cluster.Spec, cluster.Members = spec.Info(), []*model.InstanceInfo{in.Info()}; !in.Bootstrap {
		cluster.Members = append(cluster.Members, peer.Info())
	}
	s := &model.Launch{InstanceInfo: in.Info(), Spec: cluster.Spec, Units: []model.Unit{own}}
	if err := flavor.Configure(cluster, s); err != nil {
		return nil, err
	}
	var added []string
	for _, word := range without(s.Units[0].Command, own.Command) {
		if len(added) == 0 || strings.HasPrefix(word, "-") {
			added = append(added, word)
		} else {
			added[len(added)-1] += " " + word
		}
	}
	added = append(added, without(s.Units[0].Env, own.Env)...)
	for _, secret := range without(s.Units[0].Secrets, own.Secrets) {
		name, _, _ := strings.Cut(secret, "=")
		added = append(added, name+"=[secret]")
	}
	for i, text := range added {
		added[i] = j.secrets.mask(placeholders.Replace(text))
	}
	return added, nil
}

// A sample has values of the usual forms, which no setting would hold by chance.
const (
	sampleID      = "5a3b1e5a3b1e5a3b1e5a3b1e5a3b1e5a"
	sampleFiles   = "/sample-files"
	sampleAddress = "192.0.2.1"
	samplePeer    = "sample-peer"
	samplePort    = 9_000_000
)

// samples returns a member and a peer of it, and what turns their values into placeholders.
func (j *job) samples(spec *model.GroupSpec) (in, peer *model.Instance, placeholders *strings.Replacer) {
	in = &model.Instance{
		ID: sampleID[:model.IDLength], Group: j.group.Key, Name: model.SampleName, Revision: spec.Revision, Phase: model.Creating, Bootstrap: true,
		Ports: map[string]int{}, Volumes: map[string]model.Attachment{},
	}
	// The kind of address decides some settings.
	if in.Address = sampleAddress; spec.Provider.Type == "process" && spec.Hosts == "" {
		in.Address = "127.0.0.1"
	}
	if i := slices.IndexFunc(j.Scene.Instances, func(in *model.Instance) bool { return in.Reached == model.Served }); i >= 0 {
		like := j.Scene.Instances[i]
		in.Bootstrap, in.Phase, in.Reached, in.Machine, in.Notes = false, model.Serving, model.Served, like.Machine, like.Notes
		if in.Zone != "" {
			in.Zone = "{{.Zone}}"
		}
	}
	peer = &model.Instance{
		ID: samplePeer, Group: in.Group, Name: samplePeer, Member: samplePeer, Phase: model.Serving, Reached: model.Served,
		Machine: model.Machine{Address: samplePeer}, Ports: map[string]int{},
	}
	pairs := []string{in.ID, "{{.ID}}", in.ID[:6], "{{slice .ID 0 6}}", sampleFiles, "{{.Files}}"}
	if in.Address != "" {
		pairs = append(pairs, in.Address, "{{.Address}}")
	}
	for i, name := range slices.Sorted(maps.Keys(spec.Ports)) {
		in.Ports[name], peer.Ports[name] = samplePort+i, 2*samplePort+i
		pairs = append(pairs, strconv.Itoa(in.Ports[name]), "{{.Ports."+name+"}}", samplePeer+":"+strconv.Itoa(peer.Ports[name]), "{{each peer's "+name+" endpoint}}")
	}
	for name := range spec.Volumes {
		in.Volumes[name] = model.Attachment{ID: name, Path: "/sample-" + name + ".volume"}
		pairs = append(pairs, in.Volumes[name].Path, "{{.Volumes."+name+"}}")
	}
	return in, peer, strings.NewReplacer(pairs...)
}

// without returns the words that are left once the user's own are taken out, in their order.
func without(words, own []string) (rest []string) {
	for _, word := range words {
		if len(own) > 0 && word == own[0] {
			own = own[1:]
		} else {
			rest = append(rest, word)
		}
	}
	return rest
}
