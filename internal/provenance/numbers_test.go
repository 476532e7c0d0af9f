package provenance_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"s3-loader/internal/provenance"
)

func TestNumbersAreSetsOfRecords(t *testing.T) {
	const records = 40
	draw := func(random *rand.Rand) (numbers provenance.Numbers, has [records + 6]bool) {
		for range random.IntN(6) {
			first := 1 + random.Int64N(records)
			last := first + random.Int64N(5)
			numbers = numbers.Plus([2]int64{first, last})
			for n := first; n <= last; n++ {
				has[n] = true
			}
		}
		return numbers, has
	}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		a, inA := draw(random)
		b, inB := draw(random)
		for n := int64(1); n <= records; n++ {
			got := []bool{a.Plus(b...).Contains(n), a.Minus(b).Contains(n), a.Within(b).Contains(n), a.Covers(n, n+2), a.Meets(n, n+2)}
			want := []bool{inA[n] || inB[n], inA[n] && !inB[n], inA[n] && inB[n], !slices.Contains(inA[n:n+3], false), slices.Contains(inA[n:n+3], true)}
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d: record %d of %v and %v gives %v, want %v", seed, n, a, b, got, want)
			}
		}
		if back := provenance.NumbersAt(a.Positions()); !slices.Equal(back, a) {
			t.Fatalf("seed %d: %v came back as %v", seed, a, back)
		}
	}
}
