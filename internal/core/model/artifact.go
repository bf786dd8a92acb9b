package model

import (
	"crypto/sha256"
	"fmt"
)

// Artifact is software that ebb puts on the machine of each instance: one file for all, or one for
// each architecture.
type Artifact struct {
	ArtifactFile
	AMD64 *ArtifactFile `json:"amd64,omitempty"`
	ARM64 *ArtifactFile `json:"arm64,omitempty"`
	// Unpack says that the file is a tar archive, and Strip how many leading folders to drop from its paths.
	Unpack bool `json:"unpack,omitempty"`
	Strip  int  `json:"strip,omitempty"`
}

// ArtifactFile says where a file comes from. Exactly one of URL and File is set.
type ArtifactFile struct {
	URL    string `json:"url,omitempty"`
	File   string `json:"file,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
}

// Files returns the artifact's files by architecture. One for all is under the empty name.
func (a Artifact) Files() map[string]ArtifactFile {
	files := map[string]ArtifactFile{}
	for arch, f := range map[string]*ArtifactFile{"": &a.ArtifactFile, "amd64": a.AMD64, "arm64": a.ARM64} {
		if f != nil && *f != (ArtifactFile{}) {
			files[arch] = *f
		}
	}
	return files
}

// Key stands for what a machine gets, wherever that comes from. It is part of the revision and of
// paths on hosts, so its form is fixed.
func (a Artifact) Key() string {
	files := a.Files()
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s %t %d", files[""].SHA256, files["amd64"].SHA256, files["arm64"].SHA256, a.Unpack, a.Strip))
	return fmt.Sprintf("%x", sum[:8])
}
