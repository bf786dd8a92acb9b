package spec

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"example.com/ebb/internal/core/model"
)

var sha256Digest = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (g *group) readArtifacts(artifacts map[string]model.Artifact) {
	if len(artifacts) == 0 {
		return
	}
	g.checkVariableNames(g.node.get("artifacts").entries, g.key("artifacts"), "an artifact", "EBB_ARTIFACT_")
	for _, name := range slices.Sorted(maps.Keys(artifacts)) {
		a, key := artifacts[name], "artifacts."+name
		files := a.Files()
		switch _, forAll := files[""]; {
		case len(files) == 0:
			g.refuse(key, "artifact "+name+" has no file", "write it as {url: ..., sha256: ...}, or give that for each of amd64 and arm64")
		case forAll && len(files) > 1:
			g.refuse(key, "artifact "+name+" has both a file for all machines and one for an architecture", "keep `url`, `file` and `sha256` only under amd64 and arm64")
		case a.Strip > 0 && !a.Unpack:
			g.refuse(key+".strip", "only an archive has folders to strip", "add `unpack: true`")
		default:
			g.readArtifactFile(key, &a.ArtifactFile, a.Unpack)
			g.readArtifactFile(key+".amd64", a.AMD64, a.Unpack)
			g.readArtifactFile(key+".arm64", a.ARM64, a.Unpack)
		}
		artifacts[name] = a
	}
	g.spec.Artifacts = artifacts
}

func (g *group) readArtifactFile(key string, f *model.ArtifactFile, unpack bool) {
	if f == nil || *f == (model.ArtifactFile{}) {
		return
	}
	f.SHA256 = strings.ToLower(f.SHA256)
	address, err := url.Parse(f.URL)
	switch {
	case (f.URL == "") == (f.File == ""):
		g.refuse(key, key+" needs exactly one of `url` and `file`", "give the address to fetch it from, or its path from the spec's folder")
	case f.URL != "" && (err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == ""):
		g.refuse(key+".url", quote(f.URL)+" is not an http or https address", "for a file on the controller's machine, use `file`")
	case address.User != nil:
		g.refuse(key+".url", "a login in the address would be stored, and shown in plans", "fetch it yourself, and use `file`")
	case unpack && strings.HasSuffix(address.Path+f.File, ".zip"):
		g.refuse(key, "ebb unpacks only tar archives", "use a .tar.gz")
	case !sha256Digest.MatchString(f.SHA256):
		g.refuse(key+".sha256", key+" needs a `sha256` of 64 hexadecimal digits", "take it from the program's makers, or from `sha256sum FILE`")
	}
}
