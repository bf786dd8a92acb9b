package spec

import "encoding/json"

// ToJSON converts one YAML or JSON document, within the limits of a spec. Keys come out sorted. The
// error is a *Faults.
func ToJSON(source []byte, name string) (json.RawMessage, error) {
	r := &report{file: name}
	root := readTree(source, r)
	if err := r.err(); err != nil {
		return nil, err
	}
	return root.json(), nil
}

// Text returns a file as UTF-8 with Unix line ends. UTF-16 needs a byte order mark. The error is a *Faults.
func Text(source []byte, name string) (string, error) {
	r := &report{file: name}
	text, _ := plainText(source, r)
	return text, r.err()
}
