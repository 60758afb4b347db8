// What the frameworks' programs share: the shop's tools, and a loop over the cases that the test gives.
const { z } = require("zod");

exports.model = "claude-sonnet-5-6";
exports.orderInput = z.object({ id: z.string() });
exports.refundInput = z.object({ id: z.string(), amount: z.number() });
exports.prompts = ["Refund my order.", "Once more."];

// The person at the framework's own prompt.
exports.approves = (refund) => refund.amount !== 10;

// Runs a conversation for each case, and prints what happened in each as JSON.
exports.main = async (converse) => {
  const all = JSON.parse(process.argv[2]).map(async (each) => {
    const lines = [];
    const shop = {
      getOrder: async ({ id }) => {
        lines.push(`get_order ${id}`);
        if (id !== "A") throw new RangeError("the order is archived");
        return JSON.stringify({ id, customer: "c-17", total: 40 });
      },
      refund: async ({ amount }) => {
        lines.push(`refund ${amount}`);
        return "Refunded.";
      },
      answer: (text) => lines.push(text),
    };
    await converse(each, shop).catch((error) => lines.push(`failed: ${error.stack}`));
    return lines;
  });
  console.log(JSON.stringify(await Promise.all(all)));
};
