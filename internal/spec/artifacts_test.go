package spec_test

import (
	"strings"
	"testing"
)

func withDigest(text string) string { return strings.ReplaceAll(text, "SUM", strings.Repeat("ab", 32)) }

func TestFaultsOfArtifacts(t *testing.T) {
	opts := options(t)
	for _, c := range [][3]string{
		{"^a: {}", "has no file", "amd64"},
		{"^a: {url: 'http://h/a'}", "needs a `sha256`", "sha256sum"},
		{"a: {url: 'http://h/a', ^sha256: abc}", "64 hexadecimal digits", "sha256sum"},
		{"^a: {sha256: SUM}", "exactly one of", "path"},
		{"a: {^amd64: {url: 'http://h/a', file: a, sha256: SUM}}", "exactly one of", "path"},
		{"a: {^url: 'ftp://h/a', sha256: SUM}", "not an http or https", "`file`"},
		{"a: {^url: 'https://me:pw@h/a', sha256: SUM}", "would be stored", "`file`"},
		{"^a: {file: a, sha256: SUM, arm64: {file: b, sha256: SUM}}", "both a file for all", "only under"},
		{"a: {file: a, sha256: SUM, ^strip: 1}", "only an archive", "unpack"},
		{"^a: {file: a.zip, sha256: SUM, unpack: true}", "only tar", ".tar.gz"},
		{"^../a: {file: a, sha256: SUM}", "name of an artifact", "letters"},
	} {
		wantFault(t, head+"  g: {size: 1, provider: process, units: {u: {command: [p]}}, artifacts: {"+withDigest(c[0])+"}}\n", c[1], c[2], opts)
	}
	const good = "artifacts: {a: {file: a, sha256: SUM}}"
	for _, c := range [][3]string{
		{"provider: none, ^" + good, "takes no artifacts", "process"},
		{"provider: process, " + good + ", units: {u: {command: [^'{{.Artifacts.b}}']}}", `"b"`, ".Artifacts"},
		{"provider: process, " + good + ", units: {u: {command: [p]}}, publish: {k: ^'{{.Artifacts.a}}'}", `"a"`, ".Artifacts"},
	} {
		wantFault(t, head+"  g: {size: 1, "+withDigest(c[0])+"}\n", c[1], c[2], opts)
	}
}

func TestOnlyWhatAHostGetsOfAnArtifactIsInTheRevision(t *testing.T) {
	opts := options(t)
	revision := func(artifact string) string {
		return groupOf(t, "size: 1, provider: process, units: {u: {command: [p]}}, artifacts: {"+withDigest(artifact)+"}", opts).Revision
	}
	seen := map[string]bool{}
	for _, artifact := range []string{
		"", "a: {file: a, sha256: SUM}", "b: {file: a, sha256: SUM}", "a: {file: a, sha256: " + strings.Repeat("cd", 32) + "}",
		"a: {file: a, sha256: SUM, unpack: true}", "a: {file: a, sha256: SUM, unpack: true, strip: 1}",
		"a: {amd64: {file: a, sha256: SUM}}", "a: {arm64: {file: a, sha256: SUM}}",
	} {
		if seen[revision(artifact)] {
			t.Errorf("{%s} has the revision of another", artifact)
		}
		seen[revision(artifact)] = true
	}
	for _, artifact := range []string{"a: {file: a, sha256: SUM}", "a: {url: 'https://h/b', sha256: " + strings.Repeat("AB", 32) + "}"} {
		if got := revision(artifact); got != "209d1b8f" {
			t.Errorf("{%s} has revision %s", artifact, got)
		}
	}
}
