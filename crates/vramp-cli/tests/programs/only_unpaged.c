/* A program that maps all its memory itself. */
#include "card.h"

void run(void) {
    Block block;
    CHECK(create_block(&block, 2 * PAGE));
    Buffer own = adopt(map_block(block, 2 * PAGE), 2 * PAGE);
    churn(&own, 1);
}
