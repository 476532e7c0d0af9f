package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/google/uuid"

	"s3-loader/internal/fakeaws"
)

// enrichedColumns is how many tab-separated columns an enriched event has.
const enrichedColumns = 131

// putEvents puts made-up page views, keyed by visitor.
func putEvents(stream *fakeaws.Stream, count int) {
	for range count {
		now, visitor := time.Now().UTC().Format("2006-01-02 15:04:05.000"), fmt.Sprint("visitor-", rand.N(400))
		columns := [enrichedColumns]string{
			0:   "shop",                                                          // app_id
			1:   "web",                                                           // platform
			2:   now,                                                             // etl_tstamp
			3:   now,                                                             // collector_tstamp
			5:   "page_view",                                                     // event
			6:   uuid.NewString(),                                                // event_id
			10:  "demo",                                                          // v_collector
			11:  "demo",                                                          // v_etl
			15:  visitor,                                                         // domain_userid
			29:  fmt.Sprintf("https://www.example.com/products/%d", rand.N(500)), // page_url
			124: now,                                                             // derived_tstamp
			126: "page_view",                                                     // event_name
		}
		stream.Put(visitor, []byte(strings.Join(columns[:], "\t")))
	}
}
