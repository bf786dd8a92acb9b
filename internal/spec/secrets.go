package spec

import (
	"slices"

	"example.com/ebb/internal/core/model"
)

const (
	// auto is the short form of an adapter.Automatic.
	auto = "auto"
	// generate is the one value under `secrets`.
	generate = "generate"
)

// readSecrets comes before the rest of a group, which may refer to them.
func (g *group) readSecrets(n *node) {
	g.owner, g.generated = model.KeyOf(g.stack, g.name), nil
	if n == nil || !g.isMap(n, g.key("secrets"), "write it as {NAME: generate}") {
		return
	}
	g.checkVariableNames(n.entries, g.key("secrets"), "a secret", "EBB_SECRET_")
	for _, e := range n.entries {
		if g.generated = append(g.generated, e.key); !e.value.scalar() || e.value.text != generate {
			// The value is not shown, since it may be a secret.
			g.add(e.value.at, g.key("secrets."+e.key), "the only value under secrets is generate", "for a secret of your own, write {secretFile: PATH} where it is used")
		}
	}
	slices.Sort(g.generated)
}

// withoutSecretFiles reads the files of a unit that are references to secrets, and returns the rest of it.
func (g *group) withoutSecretFiles(n *node, key string, u *model.UnitSpec) *node {
	files := n.get("files")
	if files == nil {
		return n
	}
	isSecret := func(name string) bool { return files.get(name).kind == mapKind }
	for _, e := range files.entries {
		if !isSecret(e.key) {
			continue
		}
		if u.SecretFiles == nil {
			u.SecretFiles = map[string]model.Value{}
		}
		var secret model.Value
		g.decodeSecret(e.value, g.key(key+".files."+e.key), &secret)
		u.SecretFiles[e.key] = secret
	}
	rest := n.without(func(string) bool { return false })
	for i, e := range rest.entries {
		if e.key == "files" {
			rest.entries[i].value = files.without(isSecret)
		}
	}
	return rest
}

func (r *report) decodeSecret(n *node, path string, into *model.Value) {
	const hint = "write text, {secretFile: PATH}, {secretEnv: NAME} or {secret: NAME}"
	if n.scalar() {
		*into = model.Value{Text: n.text}
		return
	}
	if n.kind != mapKind {
		r.wrongType(n, path, "text or a reference to a secret", hint)
		return
	}
	var ref secretDoc
	before := r.count
	r.decode(n, path, &ref)
	switch {
	case r.count > before:
	case len(n.entries) != 1 || ref == secretDoc{}:
		r.add(n.at, path, label(path)+" must name one secret", hint)
	case ref.SecretEnv != "" && !variableName.pattern.MatchString(ref.SecretEnv):
		r.add(n.at, path, "secretEnv of "+label(path)+" is not the name of a variable", "write the name without a $, and not the secret itself")
	case ref.Secret != "" && !slices.Contains(r.generated, ref.Secret):
		r.add(n.at, path, "the group generates no secret "+quote(ref.Secret), "add it to the group: `secrets: {"+ref.Secret[:min(len(ref.Secret), 63)]+": generate}`")
	case ref.Secret != "":
		*into = model.Value{Generated: string(r.owner) + "/" + ref.Secret}
	default:
		*into = model.Value{SecretFile: ref.SecretFile, SecretEnv: ref.SecretEnv}
	}
}

type secretDoc struct {
	SecretFile string `json:"secretFile"`
	SecretEnv  string `json:"secretEnv"`
	Secret     string `json:"secret"`
}
