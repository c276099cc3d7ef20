// Gives NULL for each pointer of the functions that read edge lists.

#include "check.h"

static void reading_refuses_null(void) {
    tenon_csr *csr = (void *)&csr;
    tenon_csr_read_options_init(NULL, sizeof(tenon_csr_read_options));
    INVALID(tenon_csr_read_edges(NULL, NULL, NULL, &csr), "path is NULL");
    CHECK(csr == NULL);
    INVALID(tenon_csr_read_edges(NULL, "edges.csv", NULL, NULL), "out_csr is NULL");
}

int main(void) {
    RUN(reading_refuses_null);
    return 0;
}
