package cockroach

import "fmt"

// throttled is in the error with which a throttled cluster refuses a transaction.
const throttled = "maximum number of concurrently open transactions"

const installLicense = "Install one with SET CLUSTER SETTING enterprise.license"

// licenseWarnings says that the cluster is throttled or will be, where a node of 24.3 or later reports
// no valid license key. It cannot tell whether the grace period has ended.
func (s *survey) licenseWarnings() []string {
	const effect = ", so after a grace period CockroachDB allows only 5 open transactions at a time. " + installLicense
	for _, n := range s.nodes {
		e := s.entry(n.in)
		switch {
		case e == nil || !e.live || !needsLicense(e.build) || n.license == nil || n.gauges.uptime < warmUp.Seconds():
		case *n.license == 0:
			return []string{"the cluster has no license key" + effect}
		case *n.license < 0:
			return []string{"the cluster's license key has expired" + effect}
		}
	}
	return nil
}

// needsLicense reports whether a build, such as v24.3.1, is 24.3 or later.
func needsLicense(build string) bool {
	var year, release int
	_, err := fmt.Sscanf(build, "v%d.%d", &year, &release)
	return err == nil && (year > 24 || year == 24 && release >= 3)
}

// parseLicense returns the seconds until the license expires, which are 0 without one. It is nil if
// the metrics do not say.
func parseLicense(text string) *float64 {
	const name = "seconds_until_enterprise_license_expiry"
	if samples, err := parseMetrics(text, name); err == nil && len(samples[name]) > 0 {
		return &samples[name][0]
	}
	return nil
}
