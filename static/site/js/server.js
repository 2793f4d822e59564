// Highlights the current section in the server page's navigation.
const navigation = document.querySelector(".server-nav");
const links = [...navigation.querySelectorAll("a")];

function markCurrentSection() {
  const threshold = navigation.getBoundingClientRect().bottom + innerHeight / 5;
  const currentLink = links.findLast((link) => document.querySelector(link.hash)?.getBoundingClientRect().top < threshold);
  for (const link of links) link.ariaCurrent = link === currentLink ? "location" : null;
}

addEventListener("scroll", markCurrentSection, { passive: true });
markCurrentSection();
