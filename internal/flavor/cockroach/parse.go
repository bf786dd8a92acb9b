package cockroach

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"
)

// The values of `membership`. The step to decommissioned cannot be undone.
const (
	active          = "active"
	decommissioning = "decommissioning"
	decommissioned  = "decommissioned"
)

// parseTable returns the named columns of the CLI's CSV, in the order of names. Columns differ
// between versions, and prose may follow the table.
func parseTable(text string, names ...string) ([][]string, error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord = -1
	header, err := reader.Read()
	if err != nil {
		return nil, errors.New("it printed no table")
	}
	columns := make([]int, len(names))
	for i, name := range names {
		if columns[i] = slices.Index(header, name); columns[i] < 0 {
			return nil, &missingColumn{name}
		}
	}
	var rows [][]string
	for {
		record, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF) || err == nil && len(record) == 1 && len(header) > 1 && strings.Contains(record[0], " "):
			return rows, nil
		case err != nil:
			return nil, fmt.Errorf("its table is broken: %w", err)
		case len(record) != len(header):
			return nil, fmt.Errorf("a row of its table has %d columns, and the header %d", len(record), len(header))
		}
		row := make([]string, len(names))
		for i, column := range columns {
			row[i] = record[column]
		}
		rows = append(rows, row)
	}
}

type missingColumn struct{ name string }

func (e *missingColumn) Error() string {
	if e.name == "membership" {
		return "it reports no `membership`, so no decommission could be confirmed: ebb needs CockroachDB 20.2 or later"
	}
	return "its table has no column `" + e.name + "`"
}

// entry is one node by the cluster's word. A node that is gone has no address.
type entry struct {
	id, address, membership, build string
	live, draining                 bool
}

// parseStatus reads `node status --decommission`. It passes over gossiped_replicas, which comes from
// the node itself and can be 0 for a dead one that still holds ranges.
func parseStatus(text string) ([]*entry, error) {
	rows, err := parseTable(text, "membership", "id", "address", "is_live", "is_draining", "build")
	if err != nil {
		return nil, err
	}
	var entries []*entry
	for _, row := range rows {
		e := &entry{membership: row[0], id: row[1], address: row[2], live: row[3] == "true", draining: row[4] == "true", build: row[5]}
		if _, err := parseCount(e.id); err != nil {
			return nil, fmt.Errorf("%.20q is not the ID of a node", e.id)
		}
		if !slices.Contains([]string{active, decommissioning, decommissioned}, e.membership) {
			return nil, fmt.Errorf("node %s has the unknown membership %.20q", e.id, e.membership)
		}
		if e.address == "NULL" {
			e.address, e.build = "", ""
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// parseReplicas reads a node's count from `node decommission`, which takes it from range metadata.
func parseReplicas(text, id string) (int64, error) {
	rows, err := parseTable(text, "id", "replicas")
	if err != nil {
		return 0, err
	}
	for _, row := range rows {
		if row[0] == id {
			return parseCount(row[1])
		}
	}
	return 0, errors.New("it does not list node " + id)
}

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%.20q is not a count", text)
	}
	return int64(n), nil
}

var (
	numReplicas = regexp.MustCompile(`\bnum_replicas = (\d{1,6})\b`)
	// systemZone matches CockroachDB's own zones, which ask for five replicas and make do with three.
	systemZone = regexp.MustCompile(`^(RANGE (meta|system|liveness|timeseries|tenants)$|DATABASE system$|TABLE system\.)`)
)

// parseFactor reads SHOW ALL ZONE CONFIGURATIONS, and returns the zone that asks for most replicas.
func parseFactor(text string) (zone string, factor int, err error) {
	rows, err := parseTable(text, "target", "raw_config_sql")
	if err != nil {
		return "", 0, err
	}
	for _, row := range rows {
		if match := numReplicas.FindStringSubmatch(row[1]); match != nil && !systemZone.MatchString(row[0]) {
			if n, _ := strconv.Atoi(match[1]); n > factor { // the pattern admits only a number
				zone, factor = row[0], n
			}
		}
	}
	if factor == 0 {
		return "", 0, errors.New("no zone sets num_replicas")
	}
	return zone, factor, nil
}

// gauges is what /_status/vars says, summed over a node's stores.
type gauges struct {
	underReplicated, unavailable float64
	// uptime is in seconds.
	uptime float64
}

// parseGauges fails if a metric is missing, because its absence is not a zero.
func parseGauges(text string) (g gauges, err error) {
	names := []string{"ranges_underreplicated", "ranges_unavailable", "sys_uptime"}
	samples, err := parseMetrics(text, names...)
	if err != nil {
		return gauges{}, err
	}
	for i, sum := range []*float64{&g.underReplicated, &g.unavailable, &g.uptime} {
		if len(samples[names[i]]) == 0 {
			return gauges{}, errors.New("it does not report the metric " + names[i])
		}
		for _, value := range samples[names[i]] {
			if !(value >= 0) { // NaN too
				return gauges{}, fmt.Errorf("its metric %s is %v", names[i], value)
			}
			*sum += value
		}
	}
	return g, nil
}

// parseMetrics returns the values of the named metrics.
func parseMetrics(text string, names ...string) (map[string][]float64, error) {
	// A node reports thousands of metrics, and the parser gives up at a fault in any of them.
	var wanted strings.Builder
	for line := range strings.Lines(text) {
		if end := strings.IndexAny(line, "{ "); end > 0 && slices.Contains(names, line[:end]) {
			wanted.WriteString(line)
		}
	}
	parser := expfmt.NewTextParser(prometheus.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(wanted.String()))
	if err != nil {
		return nil, fmt.Errorf("cannot read its metrics: %w", err)
	}
	values := map[string][]float64{}
	for name, family := range families {
		for _, sample := range family.GetMetric() {
			values[name] = append(values[name], sample.GetUntyped().GetValue()) // the TYPE lines are left out
		}
	}
	return values, nil
}
